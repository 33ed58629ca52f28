"""Screening a list of photographs into records, with their pictures if asked."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from glaucoscope.batch.workers import ordered_map
from glaucoscope.io.manifest import Entry
from glaucoscope.report.overlays import overlay_path, save_overlay
from glaucoscope.report.records import Record
from glaucoscope.screener import Screener


def screen_to_records(
    screener: Screener, entries: Iterable[Entry], overlays: Path | None, workers: int | None
) -> Iterator[Record]:
    def work(entry: Entry) -> Record:
        result, raster = screener.screen_with_pixels(entry)
        if overlays is None:
            return result.to_dict()
        path = overlay_path(overlays, entry.path)
        if raster is None:
            path.unlink(missing_ok=True)  # an earlier run's picture must not stand for this file
        else:
            save_overlay(result.draw(raster), path)
        return result.to_dict() | {"overlay": str(path) if raster else None}

    return ordered_map(work, entries, workers)

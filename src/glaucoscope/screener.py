"""The public way to screen photographs."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from glaucoscope.batch.workers import ordered_map
from glaucoscope.bundle.folder import Bundle
from glaucoscope.errors import ReadError, UsageError
from glaucoscope.io.images import FIRST_DECODE, Photo, Source, read_photo
from glaucoscope.io.manifest import Entry
from glaucoscope.pipeline import screen_photo
from glaucoscope.preprocess import Raster
from glaucoscope.results import Result

_FIRST_FRAME = "The file holds {} pictures, and only the first was screened."


class Screener:
    """Screens fundus photographs with one bundle. One instance serves any number of threads."""

    def __init__(self, model: str | os.PathLike[str] | Bundle | None = None) -> None:
        """`model` is a bundle's folder; by default, the bundle that ships in the package."""
        if not isinstance(model, Bundle):
            model = Bundle.load(None if model is None else Path(model))
        self.bundle = model

    def screen(self, source: Source | Entry) -> Result:
        """Screens a path, a file's bytes, a PIL image, an RGB array or a manifest's entry.

        An input that cannot be read gives a result with status `error`; it does not raise.
        """
        return self.screen_with_pixels(source)[0]

    def screen_many(
        self, sources: Iterable[Source | Entry], workers: int | None = None
    ) -> Iterator[Result]:
        """One result for each source, lazily and in order. By default every core works."""
        if isinstance(sources, str | bytes | os.PathLike):
            raise UsageError("screen_many takes several photographs. For one, use screen.")
        return ordered_map(self.screen, sources, workers)

    def screen_with_pixels(self, source: Source | Entry) -> tuple[Result, Raster | None]:
        """As `screen`, with the decoded pixels too, so that drawing needs no second decode."""
        record = self._blank_record(source)
        try:
            content = _content(source)
            photo = read_photo(content)
            record = replace(
                record,
                sha256=photo.sha256,
                width=photo.width,
                height=photo.height,
                warnings=(_FIRST_FRAME.format(photo.frames),) if photo.frames > 1 else (),
                pixels=_way_back(content, photo),
            )
            return screen_photo(photo, record, self.bundle), photo.raster
        except ReadError as error:
            record = replace(record, sha256=error.sha256 or record.sha256, pixels=None)
            return replace(record, reason_code=error.code, reason=str(error)), None

    def _blank_record(self, source: Source | Entry) -> Result:
        record = Result(
            status="error", model=self.bundle.config.name, model_digest=self.bundle.digest
        )
        if isinstance(source, Entry):
            return replace(
                record,
                image=source.image,
                patient=source.patient,
                issuer=source.issuer,
                taken_at=source.taken_at,
                camera=source.camera,
                eye=source.eye,
                eye_source="manifest" if source.eye else None,
                meta=source.meta,
            )
        named = isinstance(source, str | os.PathLike)
        return replace(record, image=str(source)) if named else record


def _content(source: Source | Entry) -> Source:
    if not isinstance(source, Entry):
        return source
    if not source.image:
        raise ReadError("missing", "This row of the manifest names no image.")
    return source.path


def _way_back(source: Source, photo: Photo) -> Callable[[], Raster]:
    """How a result gets its pixels again, if someone asks for its picture."""
    if isinstance(source, str | os.PathLike):
        return partial(_read_again, Path(source).absolute(), photo.sha256)
    if isinstance(source, bytes):
        return partial(_read_again, source, photo.sha256)
    # The caller may reuse an array, so keep a small copy.
    small = photo.raster.reduced(1.5 * FIRST_DECODE / min(photo.width, photo.height))
    return partial(Raster, small.pixels.copy(), small.box)


def _read_again(source: Path | bytes, sha256: str | None) -> Raster:
    photo = read_photo(source)
    if photo.sha256 != sha256:
        raise ReadError("changed", "The file has changed since it was screened. Screen it again.")
    return photo.raster

"""All that a run does for one input, wherever it is done."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from glaucoscope.core.errors import ReadError
from glaucoscope.core.identity import identify
from glaucoscope.core.labels import EyeSource
from glaucoscope.core.preprocess import Raster
from glaucoscope.core.result import Result
from glaucoscope.io.images import read_file, read_header
from glaucoscope.io.manifest import Entry
from glaucoscope.render.masks import mask_png
from glaucoscope.render.overlays import result_path, save_overlay
from glaucoscope.screener import Screener

MASKS = {"disc_mask": "-disc.png", "cup_mask": "-cup.png"}  # fields, and their files' endings


class Job(NamedTuple):
    entry: Entry
    earlier: Result | None = None  # stands if nothing has changed since


@dataclass(frozen=True)
class Task:
    screener: Screener
    overlays: Path | None = None
    dicom: Path | None = None
    masks: Path | None = None
    home: Path = Path()  # that relative paths start from

    def __call__(self, job: Job) -> Result:
        entry = job.entry.seen_from(self.home)
        if job.earlier and (confirmed := self._confirmed(entry, job.earlier)):
            return confirmed
        result, raster = self.screener.screen_with_pixels(entry)
        result = replace(result, files=dict.fromkeys(self.folders))
        if raster and self.overlays:
            result = self._with_overlay(result, raster, entry.path, self.overlays)
        if raster and self.dicom:
            result = self._with_dicom(result, raster, entry, self.dicom)
        if self.masks and result.vcdr is not None:
            result = self._with_masks(result, entry.path, self.masks)
        return result

    def failed(self, job: Job, error: ReadError) -> Result:
        return replace(self.screener.failed(job.entry, error), files=dict.fromkeys(self.folders))

    @property
    def folders(self) -> dict[str, Path]:
        """Where files are written, by the record's field that names them."""
        asked = {"overlay": self.overlays, "dicom": self.dicom}
        asked |= dict.fromkeys(MASKS, self.masks)
        return {name: folder for name, folder in asked.items() if folder}

    def has_files(self, result: Result) -> bool:
        """Whether all that this run would write for a record is there already."""
        for name, folder in self.folders.items():
            if name not in result.files:
                return False
            if written := result.files[name]:
                path = self.home / written
                present = any(path.iterdir()) if path.is_dir() else path.exists()
                if not present or path.parent != self.home / folder:
                    return False
        return True

    def _confirmed(self, entry: Entry, earlier: Result) -> Result | None:
        """The earlier record, if the file, what is said of it and the settings are the same."""
        config = self.screener.bundle.config
        defaults = config.calibration.prevalence, config.thresholds.probability
        if not (self.screener.reporting.gave(earlier, *defaults) and self.has_files(earlier)):
            return None
        try:
            data = read_file(entry.path)
            if hashlib.sha256(data).hexdigest() != earlier.sha256:
                return None
            now = self.screener.unscreened(entry, read_header(data))
        except ReadError:
            return None
        conflicts = [w for w in earlier.warnings if w.startswith("The DICOM header states")]
        same = _stated(now) == _stated(earlier) and set(conflicts) <= set(now.warnings) <= set(
            earlier.warnings
        )
        return replace(earlier, header=now.header, meta=now.meta) if same else None

    def _with_overlay(self, result: Result, raster: Raster, file: Path, folder: Path) -> Result:
        from glaucoscope.render.overlay_layout import draw_overlay

        path = result_path(folder, file, result, ".jpg")
        save_overlay(draw_overlay(result, raster), self.home / path)
        return replace(result, files={**result.files, "overlay": str(path)})

    def _with_masks(self, result: Result, file: Path, folder: Path) -> Result:
        files = dict(result.files)
        for (name, ending), outline in zip(MASKS.items(), (result.disc, result.cup), strict=True):
            path = result_path(folder, file, result, ending)
            (self.home / path).write_bytes(mask_png(outline, result.width or 0, result.height or 0))
            files[name] = str(path)
        return replace(result, files=files)

    def _with_dicom(self, result: Result, raster: Raster, entry: Entry, folder: Path) -> Result:
        from glaucoscope.batch.dicom_files import write_dicom

        if result.header and identify(entry, result.header).conflict:
            warning = "No DICOM results were written, since the study may be another patient's."
            return replace(result, warnings=(*result.warnings, warning))
        try:
            name = write_dicom(result, raster, entry.path, self.home / folder)
        except ValueError, TypeError, AttributeError, LookupError:  # its text may hold a name
            warning = "No DICOM results were written, since the file's header is not valid."
            return replace(result, warnings=(*result.warnings, warning))
        return replace(result, files={**result.files, "dicom": name and str(folder / name)})


def _stated(result: Result) -> tuple[str | None, ...]:
    eye = None if result.eye_source == EyeSource.ANATOMY else result.eye
    return result.patient, result.issuer, result.taken_at, result.camera, eye

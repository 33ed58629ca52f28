"""Training photographs in memory: small rasters with what is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glaucoscope.core.errors import ReadError
from glaucoscope.core.geometry import Array, Box, Outline, Point, Window
from glaucoscope.core.labels import Eye
from glaucoscope.core.preprocess import Raster, field_window
from glaucoscope.datasets.fingerprints import fingerprint
from glaucoscope.io.images import Photo, read_photo
from glaucoscope.io.manifest import Case
from glaucoscope.io.masks import read_masks
from glaucoscope.training.recipe import Source

CLOSEUP_SPAN = 3.2  # disc diameters


class Detail(NamedTuple):
    """The pixels to keep across the lit field, and across the disc."""

    frame: float = 320
    disc: float = 120


@dataclass(frozen=True, eq=False)
class Example:
    case: Case
    detail: Detail
    fingerprint: bytes
    frame: Raster
    field: Window
    eye: Eye | None
    centre: Point | None  # of the disc
    box: Box | None = None
    closeup: Raster | None = None  # present with `box`
    disc: Outline | None = None
    cup: Outline | None = None
    fovea: Point | None = None
    weight: float = 1  # of its source

    def with_disc(self, box: Box, photo: Photo) -> Example:
        around = photo.raster.part(Box.around(box.centre, box.diameter * CLOSEUP_SPAN))
        closeup = around.reduced(self.detail.disc / box.diameter)
        closeup = replace(closeup, pixels=closeup.pixels.copy())  # frees the whole photograph
        return replace(self, centre=box.centre, box=box, closeup=closeup)


def load_example(case: Case, detail: Detail, sources: Mapping[str, Source]) -> Example:
    source = sources.get(case.source, Source())
    try:
        photo = read_photo(case.entry.path)
        masks = read_masks(case.disc_mask, case.cup_mask)
    except ReadError as error:
        raise case.row.error(f"{case.entry.image} or its mask: {error}".rstrip(".")) from error
    disc, cup = _outline(masks[0], photo, source.disc), _outline(masks[1], photo, source.cup)
    eye = case.entry.eye
    if eye is None and case.disc_centre and case.fovea:
        eye = Eye.RIGHT if case.disc_centre.x > case.fovea.x else Eye.LEFT
    field = field_window(photo.raster)
    frame = photo.raster.reduced(detail.frame / field.side)
    mark = fingerprint(photo.raster)
    example = Example(case, detail, mark, frame, field, eye, case.disc_centre, disc=disc, cup=cup)
    example = replace(example, fovea=case.fovea, weight=source.weight)
    box = disc.box if disc else case.box
    return example.with_disc(box, photo) if box else example


def _outline(mask: Array | None, photo: Photo, enlarged: float) -> Outline | None:
    if mask is None:
        return None
    outline = Outline.trace(mask.astype(np.float32) - 0.5)
    if outline is None:
        return None
    points = outline.box.centre + (outline.array - outline.box.centre) * enlarged
    return Outline.of(points * [photo.width / mask.shape[1], photo.height / mask.shape[0]])

"""Comparing two photographs of one eye."""

import cv2
import numpy as np

from glaucoscope.core.change import SECTORS, Change
from glaucoscope.core.geometry import Array, Outline
from glaucoscope.core.preprocess import Raster, cut, disc_window
from glaucoscope.core.result import Result
from glaucoscope.pipeline.align import Alignment, Disc, align
from glaucoscope.pipeline.measure import anatomical_clock, temporal_angle

FLICKER_SPAN = 2.2  # disc diameters


class Comparison:
    """Two results of one eye with their pixels, each with the model's own outlines."""

    def __init__(self, earlier: Result, later: Result, rasters: tuple[Raster, Raster]) -> None:
        assert earlier.disc
        assert later.disc
        self._earlier, self._later = earlier, later
        self._discs = Disc(rasters[0], earlier.disc.box), Disc(rasters[1], later.disc.box)
        self.alignment = align(*self._discs)

    @classmethod
    def of(cls, earlier: Result, later: Result) -> Comparison | None:
        """None unless both have outlines and their pixels can be read."""
        if not (earlier.rim and later.rim and earlier.pixels and later.pixels):
            return None
        return cls(earlier, later, (earlier.pixels(), later.pixels()))

    @property
    def change(self) -> Change:
        earlier, later = self._earlier, self._later
        cameras = {earlier.camera, later.camera} - {None}
        if self.alignment is None or earlier.model_digest != later.model_digest:
            return Change(self.alignment is not None, other_camera=len(cameras) > 1)
        return Change(True, _rim_change(earlier, later, self.alignment), len(cameras) > 1)

    def flicker(self, size: int = 640) -> tuple[Array, Array] | None:
        """The two discs, exactly over each other and in the later one's colours."""
        if self.alignment is None:
            return None
        earlier, later = self._discs
        window, wider = disc_window(later.box, FLICKER_SPAN), disc_window(earlier.box, 4)
        after, wide = cut(later.raster, window, size), cut(earlier.raster, wider, 2 * size)
        corners = np.array([[0, 0], [1, 0], [0, 1]])
        landed = window.from_photo(self.alignment.points(wider.to_photo(corners)))
        ends = (np.asarray(p - 0.5, np.float32) for p in (corners * 2 * size, landed * size))
        before = cv2.warpAffine(wide, cv2.getAffineTransform(*ends), (size, size))
        lit = np.asarray(before.any(axis=2) & after.any(axis=2), np.uint8)
        gains = np.divide(cv2.mean(after, lit)[:3], np.maximum(cv2.mean(before, lit)[:3], 1))
        return cv2.transform(before, np.diag(gains)), after


def _rim_change(earlier: Result, later: Result, alignment: Alignment) -> dict[str, float]:
    """Both rims are measured in the later photograph, along the same axis."""
    assert earlier.disc
    assert later.disc
    temporal = temporal_angle(later.disc, later.fovea, later.eye or earlier.eye)
    moved = alignment.outline(earlier.disc), earlier.cup and alignment.outline(earlier.cup)

    def sectors(disc: Outline, cup: Outline | None) -> Array:
        hours = anatomical_clock(disc, cup, temporal or 0)
        return np.asarray(np.roll(hours, 2).reshape(4, 3).mean(axis=1))

    changes = (sectors(later.disc, later.cup) - sectors(*moved)).round(3).tolist()
    found = dict(zip(SECTORS, changes, strict=True))
    return {s: found[s] for s in SECTORS[::2]} if temporal is None else found

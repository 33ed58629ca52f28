"""The two-stage paper's rule-based localiser: the disc is the brightest large spot."""

from dataclasses import dataclass

import cv2
import numpy as np

from glaucoscope.core.geometry import Array, Box
from glaucoscope.core.preprocess import Raster

SIDE = 1500  # the paper's working size
BRIGHTEST = 0.01  # the paper's share of pixels
# The paper tuned the rest without giving the values. These were chosen on `train` and `val`.
RED = 0.8  # of the brightness, and the rest is green. In grey only the cup stands out, off centre
FRINGE = 0.16  # of the retina's radius
EROSION, DILATION = 5, 31  # pixels
ENLARGEMENT = 1.05
RADII = (0.16, 0.23)  # the smallest and largest disc, as shares of the retina's radius


@dataclass(frozen=True, eq=False)
class Proposal:
    disc: Box | None
    steps: dict[str, Array]  # each step's picture, by its name


def propose(raster: Raster) -> Proposal:
    # The longer side becomes 1500: the paper's square would turn the circles into ellipses.
    scale = SIDE / max(raster.box.width, raster.box.height)
    size = [max(1, round(length * scale)) for length in (raster.box.width, raster.box.height)]
    rescaled = cv2.resize(raster.reduced(scale).pixels, size)
    grey = cv2.transform(rescaled, np.array([[RED, 1 - RED, 0]]))
    # On the red channel: in a dim photograph's grey, Otsu splits the retina itself.
    _, retina = cv2.threshold(rescaled[..., 0], 0, 255, cv2.THRESH_OTSU)
    steps = {"Rescaled": rescaled, "Otsu": retina}
    if (field := _largest_blob(retina)) is None:
        return Proposal(None, steps)
    (x, y), reach = cv2.minEnclosingCircle(field)
    inner = cv2.circle(
        np.zeros_like(grey), (round(x), round(y)), round(reach * (1 - FRINGE)), 255, -1
    )
    steps["Fringe removed"] = grey = cv2.bitwise_and(grey, inner)
    steps["Brightest 1%"] = bright = cv2.inRange(grey, _mean_of_brightest(grey), 255)
    steps["Eroded"] = eroded = cv2.erode(bright, _round(EROSION))
    steps["Dilated"] = dilated = cv2.dilate(eroded, _round(DILATION))
    if (spot := _largest_blob(dilated)) is None:
        return Proposal(None, steps)
    left, top, width, height = cv2.boundingRect(spot)
    x, y, radius = left + width / 2, top + height / 2, cv2.minEnclosingCircle(spot)[1]
    radius = float(np.clip(radius * ENLARGEMENT, RADII[0] * reach, RADII[1] * reach))
    centre = round(x), round(y)
    steps["Enlarged circle"] = cv2.circle(rescaled.copy(), centre, round(radius), (70, 225, 255), 8)
    box = np.array([x - radius, y - radius, x + radius, y + radius]) / scale
    return Proposal(Box(*box.clip(0, raster.box[2:] * 2).round(2).tolist()), steps)


def _mean_of_brightest(grey: Array) -> float:
    counts = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()[::-1]
    taken = np.diff(np.minimum(counts.cumsum(), BRIGHTEST * grey.size), prepend=0)
    return max(1.0, float(np.average(np.arange(255, -1, -1), weights=taken)))


def _largest_blob(mask: Array) -> Array | None:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea, default=None)


def _round(side: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))

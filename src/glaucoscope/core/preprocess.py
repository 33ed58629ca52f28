"""From a photograph's pixels to a network's input. Training and screening both use this."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from glaucoscope.core.geometry import Array, Box, Window


@dataclass(frozen=True, eq=False)
class Raster:
    """RGB pixels, at any resolution, and the part of the full-size photograph that they cover."""

    pixels: Array
    box: Box

    @property
    def scale(self) -> float:
        """Pixels here for each pixel of the photograph."""
        return float(self.pixels.shape[1] / self.box.width)

    def part(self, box: Box) -> Raster:
        """The pixels that cover `box`, as far as there are any, without a copy."""
        height, width = self.pixels.shape[:2]
        sx, sy = width / self.box.width, height / self.box.height
        x, y = self.box.x0, self.box.y0
        x0 = min(max(math.floor((box.x0 - x) * sx) - 1, 0), width - 1)
        y0 = min(max(math.floor((box.y0 - y) * sy) - 1, 0), height - 1)
        x1 = max(min(math.ceil((box.x1 - x) * sx) + 1, width), x0 + 1)
        y1 = max(min(math.ceil((box.y1 - y) * sy) + 1, height), y0 + 1)
        covered = Box(x + x0 / sx, y + y0 / sy, x + x1 / sx, y + y1 / sy)
        return Raster(self.pixels[y0:y1, x0:x1], covered)

    def reduced(self, scale: float) -> Raster:
        """A copy of at most about `scale`, averaged so that thin vessels do not alias."""
        pixels = self.pixels
        while True:
            height, width = pixels.shape[:2]
            # Down to a half, bilinear resizing still draws on every pixel, and it is far
            # faster than OpenCV's area filter.
            step = max(0.5, scale * self.box.width / width)
            if step > 0.9 or min(width, height) < 6:  # below 6, rounding could undo a step
                return Raster(pixels, self.box)
            pixels = cv2.resize(pixels, (round(width * step), round(height * step)))


def cut(raster: Raster, window: Window, size: int) -> Array:
    """The window as `size` by `size` RGB pixels, black where it leaves the photograph."""
    source = raster.part(window.bounds).reduced(size / window.side)
    height, width = source.pixels.shape[:2]
    scale = np.array([width / source.box.width, height / source.box.height])
    first = window.to_photo(np.array([0.5, 0.5]) / size)
    origin = (first - source.box[:2]) * scale - 0.5
    matrix = np.column_stack([window.axes / size * scale[:, None], origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source.pixels, matrix, (size, size), flags=flags)


def field_window(raster: Raster) -> Window:
    """The square around the lit field of view, without the camera's black margins."""
    height, width = raster.pixels.shape[:2]
    thumbnail = cv2.resize(raster.pixels, (min(width, 96), min(height, 96)))
    red, green, blue = cv2.split(thumbnail)
    brightness = np.maximum(np.maximum(red, green), blue)
    lit = brightness > 0.06 * float(brightness.max())
    columns, rows = np.flatnonzero(lit.mean(0) > 0.1), np.flatnonzero(lit.mean(1) > 0.1)
    box = raster.box
    if columns.size and rows.size:
        dx, dy = box.width / lit.shape[1], box.height / lit.shape[0]
        x0, x1 = (box.x0 + np.array([columns[0], columns[-1] + 1]) * dx).tolist()
        y0, y1 = (box.y0 + np.array([rows[0], rows[-1] + 1]) * dy).tolist()
        box = Box(x0, y0, x1, y1)
    return Window(box.centre, max(box.width, box.height))


def disc_window(disc: Box, span: float) -> Window:
    """The square of `span` disc diameters around the disc."""
    return Window(disc.centre, disc.diameter * span)


def centre_window(frame: Box) -> Window:
    """The largest square in the middle of the photograph."""
    return Window(frame.centre, min(frame.width, frame.height))


def as_batch(pictures: list[Array]) -> Array:
    """Pictures as the networks take them: N x 3 x H x W, from 0 to 255."""
    return np.ascontiguousarray(np.stack(pictures).transpose(0, 3, 1, 2), dtype=np.float32)

"""Shapes in a photograph. Coordinates are pixels from the top-left corner of the first pixel."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

OUTLINE_POINTS = 72


class Point(NamedTuple):
    x: float
    y: float


class Box(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, centre: Point, side: float) -> Self:
        half = side / 2
        return cls(centre.x - half, centre.y - half, centre.x + half, centre.y + half)

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def centre(self) -> Point:
        return Point((self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2)

    @property
    def diameter(self) -> float:
        return (self.width + self.height) / 2

    def contains(self, point: Point) -> bool:
        return self.x0 <= point.x <= self.x1 and self.y0 <= point.y <= self.y1

    def iou(self, other: Box) -> float:
        width = max(0.0, min(self.x1, other.x1) - max(self.x0, other.x0))
        height = max(0.0, min(self.y1, other.y1) - max(self.y0, other.y0))
        shared = width * height
        return shared / (self.width * self.height + other.width * other.height - shared)


@dataclass(frozen=True, repr=False)
class Outline:
    """A closed polygon whose whole edge is visible from its centre, as a disc's or a cup's is."""

    points: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, points: Array) -> Self:
        return cls(tuple(map(tuple, points.tolist())))

    @classmethod
    def trace(cls, field: Array) -> Self | None:
        """The edge of the largest region where `field` is positive, to a fraction of a pixel."""
        count, _, stats, centroids = cv2.connectedComponentsWithStats((field > 0).astype(np.uint8))
        if count < 2:
            return None
        largest = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
        centre = centroids[largest]
        extent = math.hypot(*stats[largest, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]) + 2
        steps = np.linspace(0, extent, max(64, int(extent)))
        rays = _directions(np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False))
        grid = (centre + rays[:, None] * steps[None, :, None]).astype(np.float32)
        along = cv2.remap(
            field.astype(np.float32), grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderValue=-1
        )
        along[:, 0] = np.maximum(along[:, 0], 1e-6)
        along[:, -1] = np.minimum(along[:, -1], -1e-6)
        first_out = (along <= 0).argmax(axis=1)
        each = np.arange(OUTLINE_POINTS)
        inside, outside = along[each, first_out - 1], along[each, first_out]
        radii = (first_out - 1 + inside / (inside - outside)) * steps[1]
        return cls.of(centre + 0.5 + rays * radii[:, None])

    @cached_property
    def array(self) -> Array:
        return np.array(self.points)

    @cached_property
    def closed(self) -> Array:
        """With the first point again at the end."""
        return np.concatenate([self.array, self.array[:1]])

    @cached_property
    def box(self) -> Box:
        return Box(*self.array.min(axis=0).tolist(), *self.array.max(axis=0).tolist())

    @property
    def area(self) -> float:
        x, y = self.closed.T
        return abs(float(x[1:] @ y[:-1] - y[1:] @ x[:-1])) / 2

    def smoothed(self, harmonics: int) -> Self:
        """Without ripples that repeat more than `harmonics` times around the edge."""
        spectrum = np.fft.rfft(self.array, axis=0)[: harmonics + 1]
        return self.of(np.fft.irfft(spectrum, len(self.points), axis=0))

    def reach(self, origin: Point, angles: Array) -> Array:
        """How far the outline extends along each ray from `origin`; 0 where a ray misses it."""
        corners, rays = self.closed - origin, _directions(angles)
        beside = rays @ (corners[:, ::-1] * (1, -1)).T  # of each corner, from each ray's line
        right = beside > 0
        ray, edge = np.nonzero(right[:, :-1] != right[:, 1:])
        before, after, along = beside[ray, edge], beside[ray, edge + 1], rays @ corners.T
        distance = (along[ray, edge + 1] * before - along[ray, edge] * after) / (before - after)
        furthest = np.zeros(len(rays))
        np.maximum.at(furthest, ray, distance)
        return furthest

    def coverage(self, width: int, height: int) -> Array:
        """The share of each pixel of a `width` by `height` grid that lies inside."""
        centre = self.array.mean(axis=0)
        dx, dy = (self.array - centre).T
        x = (np.arange(width) + 0.5 - centre[0]).astype(np.float32)[None, :]
        y = (np.arange(height) + 0.5 - centre[1]).astype(np.float32)[:, None]
        edge = np.interp(np.arctan2(y, x), np.arctan2(dy, dx), np.hypot(dx, dy), period=2 * np.pi)
        return np.asarray(np.clip(edge - np.sqrt(x * x + y * y) + 0.5, 0, 1), np.float32)

    def __repr__(self) -> str:
        return f"Outline(box={[round(edge, 1) for edge in self.box]})"


class BareBox(Outline):
    """All that a method without a segmenter knows of the disc: its box's four corners."""

    @classmethod
    def around(cls, box: Box) -> Self:
        x0, y0, x1, y1 = (round(float(edge), 2) for edge in box)
        return cls(((x0, y0), (x1, y0), (x1, y1), (x0, y1)))


@dataclass(frozen=True)
class Window:
    """A square view of a photograph, whose own coordinates run from 0 to 1."""

    centre: Point
    side: float
    angle: float = 0.0  # radians
    mirrored: bool = False
    stretch: float = 1.0  # width over height

    @cached_property
    def axes(self) -> Array:
        """Columns: the window's top and left edges, as vectors in the photograph."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        width = self.side * self.stretch * (-1 if self.mirrored else 1)
        return np.array([[cos * width, -sin * self.side], [sin * width, cos * self.side]])

    @property
    def bounds(self) -> Box:
        return Outline.of(self.to_photo(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]))).box

    def to_photo(self, points: Array) -> Array:
        return np.asarray((points - 0.5) @ self.axes.T + self.centre)

    def from_photo(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ np.linalg.inv(self.axes).T + 0.5)


def _directions(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)

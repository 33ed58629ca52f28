"""Larger, smaller and notched cups, made by warping a disc together with its cup's outline.

Drawn cups are few, and nearly all are centred ellipses of a middling size.
"""

import cv2
import numpy as np
from numpy.random import Generator

from glaucoscope.core.geometry import OUTLINE_POINTS, Array, Outline

_ANGLES = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
_WIDEST = 0.95  # of the way to the disc's edge


def warp_cup(picture: Array, disc: Outline, cup: Outline, rng: Generator) -> tuple[Array, Outline]:
    """The outlines are in the picture's pixels. The disc's edge and all outside it stay put."""
    centre = cup.box.centre
    edge = np.maximum(disc.reach(centre, _ANGLES), 2)
    before = (cup.reach(centre, _ANGLES) / edge).clip(0.05, _WIDEST)
    after = _reshaped(before, rng)
    grid: Array = np.indices(picture.shape[:2], np.float32)
    x, y = grid[1] + np.float32(0.5 - centre.x), grid[0] + np.float32(0.5 - centre.y)
    radius, angle = cv2.cartToPolar(x, y)
    fine = np.linspace(0, 2 * np.pi, 721)
    step = (angle * (720 / (2 * np.pi))).astype(np.intp)
    reach, old, new = (
        np.interp(fine, _ANGLES, values, period=2 * np.pi).astype(np.float32)[step]
        for values in (edge, before, after)
    )
    way = np.maximum(radius / reach, 1e-6)
    in_rim = (1 - (1 - way) * (1 - old) / (1 - new)) / way
    scale = np.where(way < new, old / new, np.where(way < 1, in_rim, 1))
    sources = x * scale + np.float32(centre.x - 0.5), y * scale + np.float32(centre.y - 0.5)
    points = centre + np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * (after * edge)[:, None]
    return cv2.remap(picture, *sources, cv2.INTER_LINEAR), Outline.of(points)


def _reshaped(shares: Array, rng: Generator) -> Array:
    """`shares` is how far the cup reaches toward the disc's edge at each angle."""
    way = rng.random()
    if way < 0.4:
        return np.asarray(shares * rng.uniform(0.5, 0.95))
    if way < 0.6:
        loss = np.full_like(shares, rng.uniform(0.1, 0.45))
    else:  # a notch, near a pole as in glaucoma
        at = rng.choice([0.5, 1.5]) * np.pi + rng.normal(0, 0.4)
        loss = rng.uniform(0.3, 0.75) * np.exp((np.cos(_ANGLES - at) - 1) * rng.uniform(3, 12))
    return np.asarray(shares + (_WIDEST - shares) * loss)

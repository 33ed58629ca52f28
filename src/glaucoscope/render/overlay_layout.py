"""The layout of one eye's picture."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from glaucoscope.core.geometry import Array, Box, Outline, Window
from glaucoscope.core.heatmap import Heatmap
from glaucoscope.core.preprocess import Raster, cut, field_window
from glaucoscope.core.result import (
    DECISIONS,
    NO_REFER_CAVEAT,
    RESEARCH_ONLY,
    RULES,
    Result,
)
from glaucoscope.core.risk import against_usual, in_hundred, percent
from glaucoscope.render import drawing
from glaucoscope.render.drawing import Colour, draw_disc_and_cup, draw_text, text_width
from glaucoscope.render.rim_profile import WIDEST, RimProfile, rim_profile

PANEL, GAP, MARGIN, TOP = 400, 16, 28, 128
WIDTH, HEIGHT = 3 * PANEL + 2 * GAP + 2 * MARGIN, 860

_PAPER: Colour = (16, 20, 28)
_INK: Colour = (238, 241, 246)
_FAINT: Colour = (150, 160, 176)
_BAND: Colour = (44, 56, 76)
_GRID: Colour = (72, 82, 100)
_BADGES: dict[str, Colour] = {
    "refer": (255, 150, 70),
    "no_refer": (125, 195, 255),
    "retake": (215, 218, 226),
}


class Panels(NamedTuple):
    raster: Raster
    disc: Outline | None
    cup: Outline | None
    heatmap: Heatmap | None


class Figure(NamedTuple):
    label: str
    value: str
    note: str


class Caption(NamedTuple):
    decision: str
    word: str
    explanation: str
    title: str
    subtitle: str
    figures: Sequence[Figure]
    rim: Sequence[float] | None
    footer: str


def draw_overlay(result: Result, raster: Raster) -> Array:
    """The photograph, the enlarged disc with its outlines, the heatmap and the figures."""
    panels, caption = Panels(raster, result.disc, result.cup, result.heatmap), _caption(result)
    canvas = _blank().copy()
    _header(canvas, caption)
    field = field_window(panels.raster)
    photograph = cut(panels.raster, field, PANEL)
    draw_disc_and_cup(photograph, field, panels.disc, None, 1)
    if panels.heatmap:
        crop = drawing.brightened(cut(panels.raster, panels.heatmap.window, PANEL))
        _place(canvas, 2, drawing.with_heat(crop, panels.heatmap), "Evidence of glaucoma")
        _heat_legend(canvas)
        _outline_panel(canvas, crop, panels.heatmap.window, panels, caption.rim or ())
        _explanation(canvas, caption.explanation, MARGIN, 104, 17, WIDTH - 2 * MARGIN, 1)
    else:
        x = _left(1) + GAP
        _explanation(canvas, caption.explanation, x, TOP + 150, 28, WIDTH - x - MARGIN, 6)
        canvas = canvas[: TOP + PANEL + 76]
    _place(canvas, 0, photograph, "Photograph")
    if panels.heatmap:
        _reasons(canvas, result)
    for column, figure in enumerate(caption.figures):
        x, y = MARGIN + column * (WIDTH - 2 * MARGIN) // 4, TOP + PANEL + 66
        draw_text(canvas, figure.label, (x, y), 15, _FAINT)
        draw_text(canvas, figure.value, (x, y + 42), 36, _INK, 500)
        draw_text(canvas, figure.note, (x, y + 66), 15, _FAINT)
    draw_text(canvas, caption.footer, (MARGIN, len(canvas) - 18), 13, _FAINT)
    return canvas


def draw_strip(panels: Mapping[str, Array]) -> Array:
    """Labelled pictures side by side, in even rows of at most five."""
    rows = math.ceil(len(panels) / 5)
    side, columns = 300, math.ceil(len(panels) / rows)
    across, down = side + GAP, side + 3 * GAP
    canvas = np.full((rows * down + GAP, columns * across + GAP, 3), _PAPER, np.uint8)
    for number, (label, pixels) in enumerate(panels.items()):
        frame = Box(0, 0, *pixels.shape[1::-1])
        x, y = GAP + number % columns * across, GAP + number // columns * down
        whole = Window(frame.centre, max(frame.width, frame.height))
        canvas[y : y + side, x : x + side] = cut(Raster(pixels, frame), whole, side)
        draw_text(canvas, label, (x, y + side + 22), 15, _INK)
    return canvas


def _caption(result: Result) -> Caption:
    notes = [warning for warning in result.warnings if warning != NO_REFER_CAVEAT]
    eye = result.eye and f"{result.eye.capitalize()} eye"
    explanation = result.reason or RULES.get(result.rule or "", "")
    return Caption(
        decision=result.decision or "retake",
        word=DECISIONS[result.decision or "retake"],
        explanation=" ".join([explanation, *notes]),
        title=result.image or "",
        subtitle=" · ".join(filter(None, [result.patient, eye, result.taken_at])),
        figures=figures(result),
        rim=result.rim.clock if result.rim else None,
        footer=f"{RESEARCH_ONLY}  Model {result.model} ({result.model_digest[:8]})",
    )


def _probability(result: Result) -> Figure:
    label = "Probability of glaucoma"
    if result.probability is None:
        return Figure(label, "Not given", "the view is too poor")
    if not result.prevalence:
        return Figure(label, percent(result.probability), "")
    chance = in_hundred(result.probability).removeprefix("about ").capitalize()
    return Figure(label, chance, against_usual(result.probability, result.prevalence))


def figures(result: Result) -> list[Figure]:
    if result.rim is None:
        return [] if result.probability is None else [_probability(result)]
    interval = result.vcdr_interval
    spread = "likely {:.2f} to {:.2f}".format(*interval) if interval else ""
    size = result.disc_fovea_ratio
    sized = f"disc {size:.2f} of its distance to the fovea" if size else "disc size not known"
    return [
        _probability(result),
        Figure("Vertical cup-to-disc", f"{result.vcdr:.2f}", spread),
        Figure("Horizontal cup-to-disc", f"{result.hcdr:.2f}", f"by area {result.area_cdr:.2f}"),
        Figure("Disc damage (DDLS)", f"{result.ddls or '-'} of 10", sized),
    ]


@cache
def _blank() -> Array:
    return np.full((HEIGHT, WIDTH, 3), _PAPER, np.uint8)


def _left(column: int) -> int:
    return MARGIN + column * (PANEL + GAP)


def _header(canvas: Array, caption: Caption) -> None:
    word, colour = caption.word, _BADGES[caption.decision]
    end = MARGIN + text_width(word, 28, 600) + 24
    cv2.line(canvas, (MARGIN + 23, 48), (end, 48), colour, 46, cv2.LINE_AA)
    draw_text(canvas, word, (MARGIN + 23, 58), 28, _PAPER, 600)
    x = end + 46
    title = caption.title[-200:]
    while text_width(title, 20) > WIDTH - MARGIN - x:  # a path's end says most
        title = "…" + title[5:]
    draw_text(canvas, title, (x, 44), 20, _INK)
    draw_text(canvas, caption.subtitle[:120], (x, 67), 15, _FAINT)


def _explanation(
    canvas: Array, text: str, x: int, y: int, size: int, width: int, most: int
) -> None:
    lines = list(drawing.wrap(text, size, width))
    if len(lines) > most:
        _explanation(canvas, text, x, y, size - 1, width, most)
        return
    for number, line in enumerate(lines):
        draw_text(canvas, line, (x, y + number * size * 3 // 2), size, _INK)


def _place(canvas: Array, column: int, panel: Array, label: str) -> None:
    canvas[TOP : TOP + PANEL, _left(column) : _left(column) + PANEL] = panel
    draw_text(canvas, label, (_left(column), TOP + PANEL + 22), 14, _FAINT)


def _outline_panel(
    canvas: Array, crop: Array, window: Window, panels: Panels, rim: Sequence[float]
) -> None:
    draw_disc_and_cup(crop, window, panels.disc, panels.cup, 2)
    for hour, width in enumerate(rim, start=1):
        angle = (hour - 3) * np.pi / 6
        x, y = (
            (PANEL * (0.5 + 0.43 * np.array([np.cos(angle), np.sin(angle)]))).astype(int).tolist()
        )
        cv2.rectangle(crop, (x - 18, y - 10), (x + 18, y + 10), _PAPER, -1)
        draw_text(crop, f"{width:.2f}", (x - 14, y + 5), 13, _INK)
    _place(canvas, 1, crop, "Disc, cup, and rim width in disc diameters" if rim else "Disc")


def _reasons(canvas: Array, result: Result) -> None:
    """The findings under the photograph and the disc, and the rim's profile beside them."""
    top, width = TOP + PANEL + 176, 2 * PANEL
    lines = [line for finding in result.findings for line in drawing.wrap(finding, 15, width)]
    for number, line in enumerate(lines[:5]):
        draw_text(canvas, line, (MARGIN, top + 10 + 23 * number), 15, _INK)
    if profile := rim_profile(result, result.usual):
        _rim_chart(canvas, profile, Box(_left(2) + 34, top, _left(2) + PANEL - 26, top + 100))


def _rim_chart(canvas: Array, profile: RimProfile, box: Box) -> None:
    def points(widths: Sequence[float]) -> Array:
        y = box.y1 - np.minimum(widths, WIDEST) / WIDEST * box.height
        return np.column_stack([np.linspace(box.x0, box.x1, len(y)), y]).round().astype(np.int32)

    if profile.low:
        band = np.vstack([points(profile.low), points(profile.high)[::-1]])
        cv2.fillPoly(canvas, [band], _BAND, cv2.LINE_AA)
    for level in (0, 0.2, 0.4):
        ends = points([level, level])
        cv2.polylines(canvas, [ends], False, _GRID)
        draw_text(canvas, f"{level:g}", (round(box.x0) - 30, int(ends[0, 1]) + 4), 12, _FAINT)
    cv2.polylines(canvas, [points(profile.widths)], False, drawing.DISC, 2, cv2.LINE_AA)
    for label, (x, y) in zip(profile.labels, points([0] * 5).tolist(), strict=True):
        draw_text(canvas, label, (x - text_width(label, 12) // 2, y + 16), 12, _FAINT)
    title = "Rim in disc diameters" + ", over 90% of healthy eyes" * bool(profile.low)
    draw_text(canvas, title, (round(box.x0) - 30, round(box.y0) - 4), 13, _FAINT)


def _heat_legend(canvas: Array) -> None:
    right, y = _left(2) + PANEL, TOP + PANEL + 22
    ramp = drawing.heat_colours(np.linspace(0, 1, 90, dtype=np.float32)[None])
    canvas[y - 10 : y, right - 142 : right - 52] = ramp
    draw_text(canvas, "weak", (right - 184, y), 14, _FAINT)
    draw_text(canvas, "strong", (right - 45, y), 14, _FAINT)

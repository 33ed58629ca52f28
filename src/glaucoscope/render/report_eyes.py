"""The report's two columns: each eye's pictures, measures and change."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from reportlab.lib.colors import Color

from glaucoscope.core.assessment import (
    Assessment,
    Facts,
    VisitRule,
)
from glaucoscope.core.geometry import Window
from glaucoscope.core.labels import Decision, Eye
from glaucoscope.core.preprocess import cut, field_window
from glaucoscope.core.result import DECISIONS, NO_REFER_CAVEAT, Result
from glaucoscope.render import drawing
from glaucoscope.render.overlay_layout import figures
from glaucoscope.render.pdf_text import draw_line, wrapped
from glaucoscope.render.report_page import Page, shown
from glaucoscope.render.report_pen import COLUMN, FAINT, GAP, LEFT, LINE, RIM, TINTS, Pen
from glaucoscope.render.rim_profile import WIDEST, RimProfile, rim_profile

_HEIGHT = 337  # of an eye's part, above its remarks
_REMARK = 10.5  # the height of a line
_PAIRED = 120.5  # the side of two pictures that fill a column


def draw_eyes(pen: Pen, page: Page, found: Assessment | None) -> None:
    pen.make_room(_HEIGHT + _REMARK * max(len(_remarks(page.facts, eye)) for eye in Eye))
    eyes = [eye for eye in Eye if page.programme or shown(page.facts, eye)]
    _side_by_side(pen, eyes, partial(_eye, pen, page, found))
    if page.aligned:
        pen.make_room(_PAIRED + 38)
        _side_by_side(pen, list(Eye), partial(_then_and_now, pen, page))


def _side_by_side(pen: Pen, eyes: list[Eye], draw: Callable[[float, Eye], None]) -> None:
    top, bottoms = pen.y, []
    for column, eye in enumerate(eyes):
        pen.y = top
        draw(LEFT + column * (COLUMN + GAP), eye)
        bottoms.append(pen.y)
    pen.y = min(bottoms, default=top)


def _eye_heading(page: Page, found: Assessment | None, model: Result) -> tuple[str, str]:
    """A title, and a remark beside it. The photographs' answer is the eye's only if no reader or
    other finding has more to say."""
    title = f"{model.eye.capitalize()} eye" if model.eye else "Eye not known"
    photos = [p for p in page.facts.photographs if p.model and p.model.eye == model.eye]
    refers = any(p.model and p.model.decision == Decision.REFER for p in photos)
    opinion = DECISIONS.get(Decision.REFER if refers else model.decision or "", "Not read")
    if found and model.eye_disputed and not refers:
        return title, "It looks like the other eye"
    if page.signed or page.facts.referred or any(photo.corrected for photo in photos):
        return title, f"The software's opinion: {opinion.lower()}"
    others = (VisitRule.PRESSURE, VisitRule.ASYMMETRY)
    if found and not refers and any(g.eye == model.eye and g.rule in others for g in found.reasons):
        return title, f"The photograph alone: {opinion.lower()}"
    return f"{title}: {opinion}", ""


def _eye(pen: Pen, page: Page, found: Assessment | None, x: float, eye: Eye) -> None:
    photo = shown(page.facts, eye)
    result, model = (photo.result, photo.model) if photo else (None, None)
    title, remark = _eye_heading(page, found, model) if model else (f"{eye.capitalize()} eye", "")
    pen.y -= 24
    pen.put(title, x, 12, COLUMN, bold=True)
    pen.put(remark, x + 92, 8.5, COLUMN - 92, FAINT)
    if not (photo and result and model):
        pen.y -= 16
        pen.put("No photograph.", x, 10, COLUMN, FAINT)
        return
    pen.y -= 8
    if result.pixels:
        _pictures(pen, x, result, bool(photo.corrected))
    for label, value, note in figures(result):
        if photo.corrected and label.startswith("Vertical"):
            theirs = "none" if model.vcdr is None else f"{model.vcdr:.2f}"
            note = f"as corrected; the software's: {theirs}"
        pen.y -= 14
        pen.put(label, x, 8.5, 96, FAINT)
        pen.put(value, x + 100, 9.5, COLUMN - 100, bold=True)
        pen.y -= 9
        pen.put(note, x + 100, 7.5, COLUMN - 100, FAINT)
    pen.y -= 4
    for line in _remarks(page.facts, eye):
        pen.y -= _REMARK
        pen.put(line, x, 8, COLUMN)


def _remarks(facts: Facts, eye: Eye) -> list[str]:
    if not ((photo := shown(facts, eye)) and (result := photo.result)):
        return []
    size = result.disc_diameter_mm and f"The disc is {result.disc_diameter_mm:.2f} mm across."
    notes = [
        result.reason,
        size or None,
        *(warning for warning in result.warnings if warning != NO_REFER_CAVEAT),
    ]
    if (count := sum(other.eye == result.eye for other in facts.results)) > 1:
        which = "The one that the reader corrected," if photo.corrected else "The worst"
        notes.append(f"{which} of {count} photographs.")
    lines = [line for line, _ in wrapped(" ".join(filter(None, notes)), 8, COLUMN)]
    return [*lines, photo.name[-60:]]


def _then_and_now(pen: Pen, page: Page, x: float, eye: Eye) -> None:
    if pictures := page.aligned.get(eye):
        day = next(day for side, day, _ in page.changes if side == eye)
        then, now = np.vsplit(drawing.brightened(np.vstack(pictures)), 2)
        pen.y -= 20
        pen.put(f"{eye.capitalize()} eye, aligned by its vessels", x, 9.5, COLUMN, bold=True)
        pen.y -= 6
        pen.picture(then, x, _PAIRED, day)
        pen.picture(now, x + COLUMN - _PAIRED, _PAIRED, page.day or "")
        pen.y -= _PAIRED + 12


def _pictures(pen: Pen, x: float, result: Result, corrected: bool) -> None:
    assert result.pixels
    raster = result.pixels()
    whole = field_window(raster)
    if not (result.disc and result.heatmap):
        pen.picture(cut(raster, whole, 440), x, 200, "The whole frame")
        pen.y -= 214
        return
    near = Window(result.disc.box.centre, result.disc.box.diameter * 1.6)
    crop = drawing.brightened(cut(raster, near, 320))
    pen.picture(crop, x, _PAIRED, "The disc")
    drawing.draw_disc_and_cup(crop, near, result.disc, result.cup, 2)
    label = "The reader's outlines" if corrected else "Disc and cup"
    pen.picture(crop, x + COLUMN - _PAIRED, _PAIRED, label)
    pen.y -= 136
    heat = drawing.brightened(cut(raster, result.heatmap.window, 160))
    pen.picture(cut(raster, whole, 220), x, 60, "The whole frame")
    pen.picture(drawing.with_heat(heat, result.heatmap), x + 63, 60, "Heatmap")
    pen.y -= 60
    if profile := rim_profile(result, result.usual):
        _rim_chart(pen, x + 140, profile)
    pen.y -= 13


def _rim_chart(pen: Pen, x: float, profile: RimProfile) -> None:
    """It stands on the pen's line, with the healthy band behind it."""
    canvas, bottom, width = pen.canvas, pen.y + 8, 102

    def points(widths: Sequence[float]) -> list[tuple[float, float]]:
        step = width / (len(widths) - 1)
        return [(x + n * step, bottom + min(w / WIDEST, 1) * 52) for n, w in enumerate(widths)]

    def trace(corners: list[tuple[float, float]], colour: Color, filled: bool = False) -> None:
        path = canvas.beginPath()
        path.moveTo(*corners[0])
        for corner in corners[1:]:
            path.lineTo(*corner)
        canvas.setStrokeColor(colour)
        canvas.setFillColor(colour)
        canvas.drawPath(path, stroke=not filled, fill=filled)

    if profile.low:
        trace(points(profile.low) + points(profile.high)[::-1], TINTS["no_refer"], filled=True)
    canvas.setFont("Helvetica", 6.5)
    for level in (0, 0.2, 0.4):
        trace(ends := points([level, level]), LINE)
        canvas.setFillColor(FAINT)
        canvas.drawRightString(x - 2, ends[0][1] - 2, f"{level:g}")
    for label, (centre, _) in zip(profile.labels, points([0] * 5), strict=True):
        canvas.drawCentredString(centre, pen.y, label[0].upper())
    band = "; band: healthy" * bool(profile.low)
    draw_line(canvas, f"Rim in disc diameters{band}", x - 12, pen.y - 9, 7, width + 15)
    trace(points(profile.widths), RIM)

"""A visit's report as a PDF. It takes one page, unless there is much to say."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import date

from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas

from glaucoscope.core.assessment import (
    Assessment,
    Urgency,
    VisitReason,
    assess,
)
from glaucoscope.core.identity import Person
from glaucoscope.core.labels import Decision, Eye
from glaucoscope.core.result import DECISIONS, RULES
from glaucoscope.render.pdf_text import wrapped
from glaucoscope.render.report_eyes import draw_eyes
from glaucoscope.render.report_page import Page
from glaucoscope.render.report_pen import (
    ALERT,
    COLUMN,
    FAINT,
    GAP,
    INK,
    LEFT,
    LINE,
    TINTS,
    WIDTH,
    Pen,
)

_MOST_LINES = 12  # of reasons
_BETWEEN_FINDINGS = re.compile(r"(?<=\)\.) ")  # each ends with its value, in brackets


def visit_pdf(page: Page) -> bytes:
    stream = io.BytesIO()
    pen = Pen(Canvas(stream, A4, pageCompression=1, invariant=True), page)
    _heading(pen, page)
    found = assess(page.facts, page.programme) if page.programme else None
    if found:
        decision = found.decision or Decision.RETAKE
        _decision(
            pen, decision, _headline(found), [*_reasons(found), *_alerts(page)], found.next_step
        )
        _findings(pen, page, found)
    else:
        (result,) = page.facts.results
        decision = result.decision or Decision.RETAKE
        said = result.reason or RULES.get(result.rule or "", "")
        headline = f"{DECISIONS[decision]} (this photograph only)"
        _decision(pen, decision, headline, [said, *result.findings])
    draw_eyes(pen, page, found)
    pen.footer()
    pen.canvas.save()
    return stream.getvalue()


def _heading(pen: Pen, page: Page) -> None:
    pen.y -= 8
    pen.put("Glaucoma screening report", LEFT, 19, WIDTH, bold=True)
    state = f"Signed, version {page.signed.number}" if page.signed else "UNVERIFIED"
    pen.canvas.setFont("Helvetica-Bold", 11)
    pen.canvas.drawRightString(LEFT + WIDTH, pen.y, state)
    if page.programme and page.programme.clinic:
        pen.y -= 16
        pen.put(page.programme.clinic, LEFT, 11, WIDTH)
    pen.y -= 8
    details = {
        "Patient ID": str(page.patient or ""),
        "Name": page.person.name,
        "Date": page.day,
        "Born": born(page.person, page.day),
        "Camera": ", ".join(sorted({r.camera for r in page.facts.results if r.camera})),
        "Sex": {"F": "female", "M": "male", "O": "other"}.get(page.person.sex or ""),
    }
    for number, (label, value) in enumerate(details.items()):
        x = LEFT + number % 2 * (COLUMN + GAP)
        pen.y -= 0 if number % 2 else 15
        pen.put(label, x, 8.5, 50, FAINT)
        pen.put(value or "not given", x + 52, 10, COLUMN - 52, INK if value else FAINT)
    pen.y -= 12


def born(person: Person, day: str | None) -> str | None:
    """The date of birth, with the age on that day."""
    if not (person.birth_date and day):
        return person.birth_date
    birth, seen = date.fromisoformat(person.birth_date), date.fromisoformat(day)
    age = seen.year - birth.year - ((seen.month, seen.day) < (birth.month, birth.day))
    return f"{birth}, age {age}" if age >= 0 else str(birth)


def _headline(found: Assessment) -> str:
    word = DECISIONS[found.decision or Decision.RETAKE]
    return word if found.urgency in (None, Urgency.ROUTINE) else f"{word}: {found.urgency}"


def most_urgent_first(reasons: Sequence[VisitReason]) -> list[VisitReason]:
    return sorted(reasons, key=lambda reason: -[None, *Urgency].index(reason.urgency))


def _reasons(found: Assessment) -> list[str]:
    reasons = [reason.text for reason in most_urgent_first(found.reasons)]
    if len(reasons) > _MOST_LINES:
        reasons[_MOST_LINES:] = [f"There are {len(reasons) - _MOST_LINES} more reasons."]
    return reasons


def _alerts(page: Page) -> Iterator[str]:
    """A change decides nothing, but it must not hide under a reassuring headline."""
    for eye, day, change in page.changes:
        if change.thinned or not change.aligned:
            what = "has a thinner rim than" if change.thinned else "does not match its photograph"
            yield f"The {eye} eye {what} on {day}. A doctor should compare the two."


def _decision(pen: Pen, decision: str, headline: str, reasons: list[str], step: str = "") -> None:
    """Each finding has a line, indented under its reason's first."""
    lines = [
        (line, 14 + 10 * bool(number))
        for reason in reasons
        for number, finding in enumerate(_BETWEEN_FINDINGS.split(reason))
        for line, _ in wrapped(finding, 9, WIDTH - 28)
    ][: 3 * _MOST_LINES]
    height = 38 + 12 * len(lines) + 15 * bool(step)
    pen.canvas.setFillColor(TINTS[decision])
    pen.canvas.roundRect(LEFT, pen.y - height, WIDTH, height, 6, stroke=0, fill=1)
    pen.y -= 23
    pen.put(headline, LEFT + 14, 18, WIDTH, bold=True)
    pen.y -= 4
    for line, indent in lines:
        pen.y -= 12
        pen.put(line, LEFT + indent, 9, WIDTH - 14 - indent)
    pen.y -= 15 * bool(step)
    pen.put(step, LEFT + 14, 10, WIDTH - 28, bold=True)
    pen.y -= 15


def _findings(pen: Pen, page: Page, found: Assessment) -> None:
    if signed := page.signed:
        pen.paragraph(f"Signed by {signed.reader}, {signed.at}", 10)
        pen.paragraph(signed.note, 9.5)
    else:
        pen.paragraph("No reader has signed this result.", 10)
    pen.y -= 8
    pen.canvas.setStrokeColor(LINE)
    pen.canvas.line(LEFT, pen.y, LEFT + WIDTH, pen.y)
    pen.y -= 2
    pen.paragraph("\n".join(_measured(page, found)), 9)
    pen.paragraph("\n".join(page.warnings), 9, ALERT)
    for eye, day, change in page.changes:
        widths = ", ".join(f"{name} {width:+z.2f}" for name, width in change.rim.items())
        by_sector = f" Rim by sector, in disc diameters: {widths}." * bool(widths)
        ink = ALERT if change.thinned or not change.aligned else INK
        pen.paragraph(f"{eye.capitalize()} eye since {day}: {change.summary}{by_sector}", 9, ink)


def _measured(page: Page, found: Assessment) -> Iterator[str]:
    facts = page.facts
    pressures = []
    for eye in (*Eye, None):
        taken = [reading for reading in facts.readings if reading.eye == eye]
        labelled = len({reading.label for reading in taken}) > 1
        values = [f"{r.mmhg:g}" + (f" ({r.label})" if labelled and r.label else "") for r in taken]
        pressures += [f"{eye or 'eye not stated'} {', '.join(values)} mmHg"] * bool(values)
    said = [f"Eye pressure: {'; '.join(pressures) or 'not given'}."]
    if facts.only_eye:
        said.append(f"The {facts.only_eye} eye is the patient's only one.")
    if found.asymmetry is not None:
        said.append(f"vCDR asymmetry: {found.asymmetry:.2f}.")
    yield " ".join([*said, *found.notes])
    if found.model_decision and (page.signed or found.model_decision != found.decision):
        opinion = f"The software's opinion: {DECISIONS[found.model_decision].lower()}."
        overruled = found.model_reasons if found.model_decision != found.decision else ()
        leading = (_BETWEEN_FINDINGS.split(g.text)[0] for g in overruled if g.urgency)
        yield " ".join([opinion, *leading])

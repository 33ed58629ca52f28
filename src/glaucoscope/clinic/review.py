"""What readers and screeners do with a visit's photographs, and signing it."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlalchemy import insert

from glaucoscope.clinic import facts, history
from glaucoscope.clinic.change import Change
from glaucoscope.clinic.drawings import require_plausible, same_outline
from glaucoscope.clinic.refusals import ConflictError
from glaucoscope.clinic.store import Store
from glaucoscope.clinic.tables import (
    Finding,
    FindingKind,
    Json,
    Report,
    StoredPhoto,
    Visit,
    now,
    shown,
)
from glaucoscope.core.assessment import Signature, VisitRule, assess
from glaucoscope.core.errors import UsageError
from glaucoscope.core.labels import Decision, Eye, Status
from glaucoscope.core.result import DECISIONS
from glaucoscope.pipeline.measure import vertical_ratio
from glaucoscope.render.report import visit_pdf
from glaucoscope.render.report_page import Page, Signed

# It names no file, since a report lasts and the name may be another patient's.
_STRANGERS = "Two photographs of one eye have different vessels. One may be misfiled."


def set_eye(change: Change, photo: StoredPhoto, eye: Eye | None) -> None:
    """It is screened again, since the rim's sides depend on the eye."""
    if eye != photo.eye:
        photo.eye, photo.waiting = eye, True
        _revise(change, photo, f"Set photograph {photo.id}'s eye: {eye or 'as found'}.")


def screen_again(change: Change, photo: StoredPhoto) -> None:
    photo.waiting = True
    _revise(change, photo, f"Photograph {photo.id} came again, and is screened again.")


def set_aside(change: Change, photo: StoredPhoto, aside: bool) -> None:
    """A file that is set aside is kept, and takes no part in the assessment. Its pressures do."""
    if aside != photo.aside:
        photo.aside = aside
        did = "Set aside" if aside else "Brought back"
        _revise(change, photo, f"{did} photograph {photo.id}.")


def redraw(change: Change, photo: StoredPhoto, drawn: Json | None) -> None:
    """None goes back to the model's outlines. Outlines that are as they were change nothing."""
    present = facts.photograph(photo).result
    if not (present and present.status == Status.OK):
        raise UsageError("Only a graded photograph has outlines to correct.")
    if drawn is None:
        if photo.correction:
            photo.correction = None
            _revise(change, photo, f"Restored the model's outlines in photograph {photo.id}.")
        return
    disc, cup = facts.outlines(drawn)
    if not (same_outline(disc, present.disc) and same_outline(cup, present.cup)):
        require_plausible(disc, cup)
        photo.correction = drawn | {"who": str(change.who), "at": now()}
        ratios = f"vCDR {present.vcdr or 0:.2f} became {vertical_ratio(disc, cup):.2f}"
        _revise(change, photo, f"Corrected the outlines in photograph {photo.id}: {ratios}.")


def sign(change: Change, visit: Visit, signature: Signature, note: str) -> Report:
    if visit.held:
        raise ConflictError(
            "A held visit cannot be signed. Its identity must first be settled, and must match "
            "the DICOM header for results to be issued."
        )
    known = replace(facts.facts_of(visit, change.store), signature=None)
    found = assess(replace(known, referred=None), facts.programme_of(visit))
    doubts = {reason.rule: reason.text for reason in found.reasons}
    if VisitRule.WAITING in doubts:
        raise ConflictError("A visit can be signed once all its photographs are screened.")
    if VisitRule.UNREAD in doubts and signature.decision == Decision.NO_REFER:
        raise ConflictError(f"{doubts[VisitRule.UNREAD]} Replace it, or set it aside, first.")
    note = "\n".join(_printable(line) for line in note.strip().splitlines())
    if signature.decision != found.decision and not note:
        raise UsageError("Add a note that says why your decision differs from the software's.")
    known = replace(known, signature=signature)
    urgency = assess(known, facts.programme_of(visit)).urgency
    report = Report(
        visit_id=visit.id,
        number=max((earlier.number for earlier in visit.reports), default=0) + 1,
        reader=change.who.name,
        login=change.who.login,
        at=now(),
        basis=facts.basis(visit, facts.findings(visit)),
        decision=signature.decision,
        urgency=urgency,
        model_decision=found.model_decision,
        note=note,
    )
    local = datetime.fromisoformat(report.at).astimezone().strftime("%Y-%m-%d %H:%M %Z")
    signed = Signed(str(change.who), local, note, report.number)
    report.pdf = visit_pdf(replace(_page(change.store, visit), facts=known, signed=signed))
    _keep(change, visit, report)
    change.touch(visit, f"Signed version {report.number}: {DECISIONS[signature.decision]}.")
    return report


def present_pdf(store: Store, visit: Visit) -> bytes:
    """The signed report, or else an unverified one."""
    if report := facts.signed_report(visit):
        return report.pdf
    if visit.decision is None:
        raise ConflictError("This visit has no report until its photographs are screened.")
    return visit_pdf(_page(store, visit))


def _page(store: Store, visit: Visit) -> Page:
    key = visit.patient.key if visit.patient else None
    programme = facts.programme_of(visit).model_copy(update={"clinic": store.programme.clinic})
    page = Page(key, facts.person_of(visit), visit.day, facts.facts_of(visit, store), programme)
    for eye, earlier, later, change in history.since_baseline(store, visit):
        compare = partial(history.comparison, store, earlier, later)
        page = page.with_change(eye, earlier.visit.day, change, compare)
    return replace(page, warnings=[_STRANGERS] * bool(history.strangers(store, visit)))


def _keep(change: Change, visit: Visit, report: Report) -> None:
    """A signature ends every earlier reader's referral, and may make a new one."""
    session, who = change.session, str(change.who)
    for referral in facts.findings(visit, FindingKind.REFERRAL):
        referral.withdrawn_by, referral.withdrawn_at = who, report.at
    if report.decision == Decision.REFER:
        kind = FindingKind.REFERRAL
        session.add(Finding(visit_id=visit.id, kind=kind, label=report.urgency, who=who))
    session.add(report)
    session.flush()
    if seen := [{"report_id": report.id, "photo_id": p.id} for p in visit.photos if not p.aside]:
        session.execute(insert(shown), seen)


def _revise(change: Change, photo: StoredPhoto, what: str) -> None:
    photo.revision += 1
    change.touch(photo.visit, what)


def _printable(line: str) -> str:
    """Joiners stay, since Persian and Indic words are spelt with them."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in line).rstrip()

"""One assessment of a visit, from its facts. Every output shows it and decides nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import auto
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from glaucoscope.core.identity import Reading
from glaucoscope.core.labels import Decision, Eye, Label, Rule, Status
from glaucoscope.core.operating_point import at_operating_point
from glaucoscope.core.programme import Programme
from glaucoscope.core.result import NO_REFER_CAVEAT, Result
from glaucoscope.core.risk import likelihood_ratio

# In a warning of version 0.1. Today every picture is screened, or the file gets an error.
_UNSCREENED_FRAMES = "only the first was screened"
_MOST_NAMED = 5  # of the visits that may be the same person's
_NEAR = 0.75  # of the asymmetry, or of the odds, that would refer: from here an eye is borderline
_FINDINGS = {  # for a stored record that names none
    None: "the optic disc shows signs of glaucoma.",
    Rule.LARGE_CUP: "the cup is large for its disc.",
    Rule.THIN_RIM: "the rim is very thin at a pole of the disc.",
    Rule.UNFAMILIAR: "the disc is unlike those that the model learned from.",
}


class Urgency(Label):
    """How soon a referred patient should be seen."""

    ROUTINE = auto()
    SOON = auto()
    URGENT = auto()


class VisitRule(Label):
    """What gave a visit its decision. Where several apply, the earliest here leads."""

    PHOTOGRAPH = auto()
    ASYMMETRY = auto()
    PRESSURE = auto()
    REPEATED_RETAKES = auto()
    READER = auto()
    IDENTITY = auto()
    WAITING = auto()
    UNREAD = auto()
    EYE_DISPUTED = auto()
    EYE_MISSING = auto()
    BOTH_EYES = auto()
    ONLY_EYE = auto()


class VisitReason(NamedTuple):
    """One reason for a visit's decision."""

    rule: VisitRule
    text: str
    eye: Eye | None = None
    urgency: Urgency | None = None  # None unless it is a reason to refer


@dataclass(frozen=True)
class Photograph:
    name: str
    model: Result | None  # None until it is first screened
    corrected: Result | None = None  # with a reader's outlines
    waiting: bool = False

    @property
    def result(self) -> Result | None:
        return self.corrected or self.model

    @property
    def unread(self) -> str | None:
        """What of the file was not screened."""
        if self.model is None:
            return None
        if self.model.status == Status.ERROR:
            return f"{self.name} could not be read."
        if any(_UNSCREENED_FRAMES in warning for warning in self.model.warnings):
            return f"{self.name} holds pictures that were not screened."
        return None


class Signature(NamedTuple):
    decision: Decision
    urgency: Urgency | None = None  # where the reader chose one


class Lookalike(NamedTuple):
    """A visit that may be the same person's."""

    label: str
    facts: Facts | None  # None if it was on another day


@dataclass(frozen=True)
class Facts:
    photographs: tuple[Photograph, ...] = ()
    readings: tuple[Reading, ...] = ()
    absent: tuple[str, ...] = ()  # the names of files that were promised, and have not come
    only_eyes: frozenset[Eye] = frozenset()  # each that was said to be the patient's only one
    held: str | None = None  # why these photographs are filed under no patient
    contested: bool = False  # whether other photographs are held under this patient's ID
    lookalikes: tuple[Lookalike, ...] = ()
    shared: bool = False  # whether one of its files is also another patient's, in a run
    referred: Urgency | None = None  # by a reader, before the facts changed
    signature: Signature | None = None  # of these very facts

    @property
    def only_eye(self) -> Eye | None:
        return next(iter(self.only_eyes)) if len(self.only_eyes) == 1 else None

    @property
    def results(self) -> list[Result]:
        return [photo.result for photo in self.photographs if photo.result]

    def pressure(self, eye: Eye | None) -> float | None:
        """The highest reading."""
        return max((reading.mmhg for reading in self.readings if reading.eye == eye), default=None)


@dataclass(frozen=True)
class Assessment:
    decision: Decision | None  # None while photographs wait and nothing refers
    reasons: tuple[VisitReason, ...]
    urgency: Urgency | None
    recall_months: int | None
    unsigned: Decision | None  # what the facts give without any signature
    model_reasons: tuple[VisitReason, ...]  # without a signature or a reader's outlines
    notes: tuple[str, ...]
    vcdr: dict[Eye, float | None]
    asymmetry: float | None
    worst: Result | None  # the photograph with the most evidence of glaucoma

    @property
    def model_decision(self) -> Decision | None:
        return _decision(self.model_reasons)

    @property
    def rule(self) -> VisitRule:
        return self.reasons[0].rule

    @property
    def reason(self) -> str:
        return " ".join(reason.text for reason in self.reasons)

    @property
    def next_step(self) -> str:
        if self.urgency:
            return {
                Urgency.URGENT: "Refer urgently: contact the eye service today.",
                Urgency.SOON: "Refer for a full eye examination soon, ahead of routine referrals.",
                Urgency.ROUTINE: "Refer for a routine full eye examination.",
            }[self.urgency]
        if self.recall_months:
            return f"Screen again in {self.recall_months} month{'s' * (self.recall_months > 1)}."
        eyes = {reason.eye for reason in self.reasons}
        return {
            VisitRule.IDENTITY: "Settle who the photographs belong to.",
            VisitRule.WAITING: "Wait for the screening.",
            VisitRule.UNREAD: "Replace the file, or set it aside.",
            VisitRule.EYE_DISPUTED: "Correct which eye the photograph shows, or take it again.",
            VisitRule.EYE_MISSING: f"Photograph {_eyes(eyes)}.",
        }.get(self.rule, "Take the photographs again.")


def assess(facts: Facts, programme: Programme) -> Assessment:
    model_reasons = reasons = _reasons(facts, programme)
    unsigned = _decision(reasons)
    if any(photo.corrected for photo in facts.photographs):
        originals = tuple(replace(photo, corrected=None) for photo in facts.photographs)
        model_reasons = _reasons(replace(facts, photographs=originals), programme)
    decision, signature = unsigned, facts.signature
    if signature and signature.decision != unsigned:
        decision = signature.decision
        chosen = Urgency.ROUTINE if decision == Decision.REFER else None
        reasons = [VisitReason(VisitRule.READER, "The reader's decision.", None, chosen)]
    elif facts.referred and not signature:
        text = "A reader's referral stands until the visit is signed again."
        kept = [reason for reason in reasons if reason.urgency or reason.rule in _DOUBTS]
        decision = Decision.REFER
        reasons = _ordered([*kept, VisitReason(VisitRule.READER, text, None, facts.referred)])
    urgencies = [reason.urgency for reason in reasons if reason.urgency]
    urgency = max(urgencies, key=list(Urgency).index, default=None)
    recall = None
    if decision == Decision.NO_REFER:
        borderline = unsigned != decision or _borderline(facts.results, programme)
        recall = programme.borderline_months if borderline else programme.recall_months
    return Assessment(
        decision=decision,
        reasons=tuple(reasons),
        urgency=urgency and ((signature and signature.urgency) or urgency),
        recall_months=recall,
        unsigned=unsigned,
        model_reasons=tuple(model_reasons),
        notes=tuple(_notes(facts)),
        vcdr={eye: _reported_vcdr(facts.results, eye) for eye in Eye},
        asymmetry=asymmetry(facts.results),
        worst=max(filter(_graded, facts.results), key=evidence, default=None),
    )


def evidence(result: Result) -> float:
    """Its likelihood ratio, which does not depend on the prevalence that it assumed."""
    return at_operating_point(result, None).likelihood_ratio or 0


def mean_vcdr(results: Sequence[Result], eye: Eye) -> float | None:
    return _mean_vcdr(filter(_graded, results), eye)


def _reported_vcdr(results: Sequence[Result], eye: Eye) -> float | None:
    """A view that was too poor to clear the eye still gives its ratio, for want of a better."""
    graded = mean_vcdr(results, eye)
    return _mean_vcdr(results, eye) if graded is None else graded


def _mean_vcdr(results: Iterable[Result], eye: Eye) -> float | None:
    sound = (r for r in results if r.eye == eye and not r.eye_disputed)
    ratios = [result.vcdr for result in sound if result.vcdr is not None]
    return round(fmean(ratios), 3) if ratios else None


def asymmetry(results: Sequence[Result]) -> float | None:
    """Only between one model's outlines, since two models differ even on the same eye."""
    gaps = []
    for model in {result.model_digest for result in results}:
        own = [result for result in results if result.model_digest == model]
        right, left = (mean_vcdr(own, eye) for eye in Eye)
        if right is not None and left is not None:
            gaps.append(round(abs(right - left), 3))
    return max(gaps, default=None)


_DOUBTS = (VisitRule.IDENTITY, VisitRule.WAITING, VisitRule.UNREAD)


def _reasons(facts: Facts, programme: Programme) -> list[VisitReason]:
    reasons = [
        *_photographs(facts, programme),
        *_asymmetry(facts, programme),
        *_pressures(facts, programme),
        *_retakes(facts, programme),
    ]
    gaps = [] if reasons else list(_missing_eyes(facts))
    reasons += [*_identity(facts), *_unread(facts), *gaps]
    if reasons := reasons or list(islice(_lookalikes(facts, programme), _MOST_NAMED)):
        return _ordered(reasons)
    return [
        VisitReason(VisitRule.ONLY_EYE if facts.only_eye else VisitRule.BOTH_EYES, NO_REFER_CAVEAT)
    ]


def _ordered(reasons: Sequence[VisitReason]) -> list[VisitReason]:
    """The same for any order of the facts."""
    rules, eyes = list(VisitRule), [*Eye, None]
    return sorted(set(reasons), key=lambda g: (rules.index(g.rule), eyes.index(g.eye), g.text))


def _decision(reasons: Sequence[VisitReason]) -> Decision | None:
    rules = {reason.rule for reason in reasons}
    if any(reason.urgency for reason in reasons):
        return Decision.REFER
    if VisitRule.WAITING in rules:
        return None
    clear = rules <= {VisitRule.BOTH_EYES, VisitRule.ONLY_EYE}
    return Decision.NO_REFER if clear else Decision.RETAKE


def _photographs(facts: Facts, programme: Programme) -> Iterator[VisitReason]:
    for eye in (*Eye, None):
        referring = [r for r in facts.results if r.eye == eye and r.decision == Decision.REFER]
        if referring:
            worst = max(referring, key=lambda result: (evidence(result), result.vcdr or 0))
            said = " ".join(worst.findings) or _FINDINGS.get(worst.rule, _FINDINGS[None])
            advanced = any((result.vcdr or 0) >= programme.vcdr_soon for result in referring)
            urgency = Urgency.SOON if advanced else Urgency.ROUTINE
            yield VisitReason(
                VisitRule.PHOTOGRAPH, f"{_label(eye)}: {said[0].lower()}{said[1:]}", eye, urgency
            )


def _asymmetry(facts: Facts, programme: Programme) -> Iterator[VisitReason]:
    """A reader's outlines can add this referral. Only a signature takes the model's away."""
    originals = [photo.model for photo in facts.photographs if photo.model]
    for results, whose in ((facts.results, ""), (originals, " in the model's outlines")):
        if (gap := asymmetry(results)) and gap > programme.asymmetry:
            larger = max(Eye, key=lambda eye: mean_vcdr(results, eye) or 0)
            text = f"{_label(larger)}: the cup-to-disc ratio is {gap:.2f} above the other's{whose}."
            yield VisitReason(VisitRule.ASYMMETRY, text, larger, Urgency.ROUTINE)
            return


def _pressures(facts: Facts, programme: Programme) -> Iterator[VisitReason]:
    for eye in (*Eye, None):
        if (mmhg := facts.pressure(eye)) and mmhg > programme.pressure:
            steps = (mmhg >= programme.pressure_soon) + (mmhg >= programme.pressure_urgent)
            whose = f"{_label(eye)}: the pressure" if eye else "The eye pressure"
            text = f"{whose} is high ({mmhg:g} mmHg)."
            yield VisitReason(VisitRule.PRESSURE, text, eye, list(Urgency)[steps])


def _retakes(facts: Facts, programme: Programme) -> Iterator[VisitReason]:
    """A file that says it is something else, such as an OCT scan, was no attempt."""
    missing = _missing(facts)
    failed = [
        result
        for result in facts.results
        if result.decision == Decision.RETAKE and result.width and result.eye in (None, *missing)
    ]
    if missing and len(failed) >= programme.attempts:
        eye = missing[0] if len(missing) == 1 else None
        text = f"{len(failed)} photographs could not be graded, so {_eyes({eye})} went unseen."
        yield VisitReason(VisitRule.REPEATED_RETAKES, text, eye, Urgency.ROUTINE)


def _identity(facts: Facts) -> Iterator[VisitReason]:
    if facts.held:
        yield VisitReason(VisitRule.IDENTITY, f"Held. {facts.held}")
    elif facts.contested:
        text = "Other photographs under this patient ID are held, as they may be someone else's."
        yield VisitReason(VisitRule.IDENTITY, text)


def _lookalikes(facts: Facts, programme: Programme) -> Iterator[VisitReason]:
    """A visit that seems split in two is cleared only if it would be when joined."""
    for label, other in facts.lookalikes:
        if other:
            joined = Facts(
                facts.photographs + other.photographs,
                facts.readings + other.readings,
                facts.absent + other.absent,
                facts.only_eyes | other.only_eyes,
            )
            if other.referred or _decision(_reasons(joined, programme)) != Decision.NO_REFER:
                text = f"This may be the same person as {label}, and together they are not clear."
                yield VisitReason(VisitRule.IDENTITY, text)


def _unread(facts: Facts) -> Iterator[VisitReason]:
    for name in facts.absent:
        yield VisitReason(VisitRule.UNREAD, f"{name} has not arrived.")
    for photo in facts.photographs:
        if photo.waiting or photo.model is None:
            yield VisitReason(VisitRule.WAITING, "Waiting to be screened.")
        elif text := photo.unread:
            yield VisitReason(VisitRule.UNREAD, text, photo.model.eye)


def _missing_eyes(facts: Facts) -> Iterator[VisitReason]:
    if any(photo.waiting or photo.model is None for photo in facts.photographs):
        return
    missing = _missing(facts)
    disputed = {result.eye for result in facts.results if result.eye_disputed} & set(missing)
    for eye in disputed:
        text = f"The photograph stated as the {eye} eye looks like the other eye."
        yield VisitReason(VisitRule.EYE_DISPUTED, text, eye)
    if absent := [eye for eye in missing if eye not in disputed]:
        one = absent[0] if len(absent) == 1 else None
        which = f"the {one} eye" if one else "either eye"
        yield VisitReason(
            VisitRule.EYE_MISSING, f"There is no gradable photograph of {which}.", one
        )


def _missing(facts: Facts) -> list[Eye]:
    seen = {r.eye for r in facts.results if _graded(r) and not r.eye_disputed}
    return [eye for eye in Eye if eye not in seen and facts.only_eye in (None, eye)]


def _borderline(results: Sequence[Result], programme: Programme) -> bool:
    def near(result: Result) -> bool:
        limit = result.threshold
        close = (
            limit and result.probability and likelihood_ratio(result.probability, limit) >= _NEAR
        )
        return bool(close) or (result.vcdr or 0) >= programme.vcdr_borderline

    uneven = (asymmetry(results) or 0) > _NEAR * programme.asymmetry
    return uneven or any(map(near, filter(_graded, results)))


def _notes(facts: Facts) -> Iterator[str]:
    for label in sorted({lookalike.label for lookalike in facts.lookalikes})[:_MOST_NAMED]:
        yield f"This may be the same person as {label}."
    if facts.shared:
        yield "One of these files is also given for another patient. Check whose it is."
    measured = all(mean_vcdr(facts.results, eye) is not None for eye in Eye)
    if measured and asymmetry(facts.results) is None:
        yield "The eyes were screened by different models, so their cups were not compared."
    if len(facts.only_eyes) > 1:
        yield "Each eye was stated to be the only one, so both are needed."
    elif facts.only_eye and any(r.eye not in (None, facts.only_eye) for r in facts.results):
        yield f"The {facts.only_eye} eye is noted as the only one, but the other has a photograph."


def _graded(result: Result) -> bool:
    return result.decision in (Decision.REFER, Decision.NO_REFER)


def _label(eye: Eye | None) -> str:
    return f"{eye.capitalize()} eye" if eye else "Eye not known"


def _eyes(eyes: set[Eye | None]) -> str:
    return f"the {eye} eye" if len(eyes) == 1 and (eye := next(iter(eyes))) else "both eyes"

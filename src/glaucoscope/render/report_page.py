"""What a report shows of a visit, or of one photograph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from glaucoscope.core.assessment import (
    Facts,
    Photograph,
    evidence,
)
from glaucoscope.core.change import Change
from glaucoscope.core.geometry import Array
from glaucoscope.core.header import Header
from glaucoscope.core.identity import PatientId, Person, described
from glaucoscope.core.labels import Decision, Eye, Status
from glaucoscope.core.programme import Programme
from glaucoscope.core.result import Result
from glaucoscope.core.visits import AssessedVisit, Member
from glaucoscope.pipeline.change import Comparison

_ALIGNED_SIDE = 320  # pixels, for each of those


class Signed(NamedTuple):
    reader: str
    at: str
    note: str
    number: int  # of the visit's reports


@dataclass(frozen=True)
class Page:
    patient: PatientId | None
    person: Person
    day: str | None
    facts: Facts
    programme: Programme | None  # None for one photograph, which decides nothing for the patient
    signed: Signed | None = None
    changes: Sequence[tuple[Eye, str, Change]] = ()  # each eye's, since an earlier date
    aligned: Mapping[Eye, tuple[Array, Array]] = field(default_factory=dict)  # then, and now
    warnings: Sequence[str] = ()  # such as of a photograph that may be misfiled

    def with_change(
        self, eye: Eye, day: str, change: Change, compare: Callable[[], Comparison | None]
    ) -> Page:
        """`compare` reads both photographs again, so it is called only where they align."""
        compared = compare() if change.aligned else None
        pictures = compared and compared.flicker(_ALIGNED_SIDE)
        aligned = {**self.aligned, eye: pictures} if pictures else self.aligned
        return replace(self, changes=[*self.changes, (eye, day, change)], aligned=aligned)


def visit_page(visit: AssessedVisit, pictured: Callable[[Member], Result]) -> Page:
    """`pictured` gives a photograph's result with its outlines, heatmap and pixels."""
    members = {id(member.result): member for member in visit.members}
    wanted = [shown(visit.facts, eye) for eye in Eye]
    photographs = tuple(
        replace(photo, model=pictured(members[id(photo.model)]))
        if photo.model and photo.model.width and any(photo is other for other in wanted)
        else photo
        for photo in visit.facts.photographs
    )
    facts = replace(visit.facts, photographs=photographs)
    return Page(visit.patient, visit.person, visit.day, facts, visit.programme)


def photograph_page(result: Result, header: Header) -> Page:
    patient = PatientId(result.patient, result.issuer) if result.patient else None
    person = described(header) if header.patient == result.patient else Person()
    facts = Facts((Photograph(result.image or "", result),))
    return Page(patient, person, result.taken_at and result.taken_at[:10], facts, None)


def shown(facts: Facts, eye: Eye) -> Photograph | None:
    """The photograph that stands for an eye: the one that a reader corrected, or else its worst.
    One of an unknown eye fills a free place, and takes the place of a good one if it refers."""
    results = facts.results
    referred = {result.eye for result in results if result.decision == Decision.REFER}
    spare = min(Eye, key=lambda side: (side in referred, any(r.eye == side for r in results)))
    weighed = [
        (
            (bool(photo.corrected), r.decision == Decision.REFER, r.eye == eye),
            (r.status == Status.OK, not r.eye_disputed, bool(r.width), evidence(r), -place),
            photo,
        )
        for place, photo in enumerate(facts.photographs)
        if (r := photo.result) and (r.eye or spare) == eye
    ]
    return max(weighed)[-1] if weighed else None

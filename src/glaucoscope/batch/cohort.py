"""A run's visits and eyes, as rows for a study."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from glaucoscope.core import visits
from glaucoscope.core.change import SECTORS, Change
from glaucoscope.core.labels import Decision, Eye, Status
from glaucoscope.core.result import Result
from glaucoscope.core.visits import AssessedVisit, Member
from glaucoscope.io import records
from glaucoscope.io.records import Record

_OF_WORST = (  # the other fields of an eye's row are those of its clearest photograph
    *("status", "decision", "rule", "reason", "reason_code", "findings", "warnings"),
    *("probability", "prevalence", "likelihood_ratio", "threshold"),
)
_NOT_OF_EYES = ("disc", "cup")
_SEVERITY = {Decision.REFER: 3, None: 2, Decision.NO_REFER: 1, Decision.RETAKE: 0}


def _change_columns(suffix: str) -> dict[str, type]:
    sectors = dict.fromkeys((f"rim_change{suffix}.{sector}" for sector in SECTORS), float)
    return {f"compared_with{suffix}": str, f"change{suffix}": str, **sectors}


_NUMBERS = (
    *("probability", "prevalence", "asymmetry"),
    *(f"{name}_{eye}" for name in ("vcdr", "iop") for eye in Eye),
)
VISIT_COLUMNS: dict[str, type] = {
    **dict.fromkeys(visits.COLUMNS, str),
    **dict.fromkeys(_NUMBERS, float),
    **dict.fromkeys(("schema", "recall_months"), int),
    **{name: kind for eye in Eye for name, kind in _change_columns(f"_{eye}").items()},
}
EYE_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("patient", "issuer", "date", "eye", "decision", "visit_decision"), str),
    **{n: kind for n, kind in records.COLUMNS.items() if n.partition(".")[0] not in _NOT_OF_EYES},
    **{"images": str, "decided_by": str, "iop": float, "held": str},
    **_change_columns(""),
}


class Compared(NamedTuple):
    """An eye against its baseline in the run."""

    day: str
    change: Change
    photographs: tuple[Member, Member]  # the earlier and the later


@dataclass(frozen=True)
class ScreenedVisit(AssessedVisit):
    changes: Mapping[Eye, Compared] = field(default_factory=dict)

    @property
    def eyes(self) -> list[ScreenedEye]:
        """Right, left, and last any photographs of an unknown eye."""
        groups = {e: [m for m in self.members if m.result.eye == e] for e in (*Eye, None)}
        return [ScreenedEye(self, eye, members) for eye, members in groups.items() if members]

    def to_dict(self) -> Record:
        row = super().to_dict()
        for eye in Eye:
            row |= _change_cells(self.changes.get(eye), f"_{eye}")
        return row | {"meta": _joined(member.result for member in self.members)}


@dataclass(frozen=True)
class ScreenedEye:
    """One eye's photographs at one visit."""

    visit: ScreenedVisit = field(repr=False)
    eye: Eye | None
    members: list[Member]

    @property
    def clearest(self) -> Member:
        """The photograph to take measures from. One that may show the other eye comes last."""

        def merit(member: Member) -> tuple[float, ...]:
            r = member.result
            sound = r.vcdr is not None, not r.eye_disputed, r.status == Status.OK
            return *sound, r.clarity or 0, r.quality or 0

        return max(self.members, key=merit)

    @property
    def worst(self) -> Member:
        """The photograph that decides. As for a visit, a clear one makes up for a failed one, but
        not for a file that could not be read."""
        return max(
            self.members, key=lambda m: (_SEVERITY[m.result.decision], m.result.probability or 0)
        )

    def to_dict(self) -> Record:
        visit, results = self.visit, [member.result for member in self.members]
        clearest, worst = self.clearest.result.to_dict(), self.worst.result.to_dict()
        return {
            **{name: value for name, value in clearest.items() if name not in _NOT_OF_EYES},
            **{name: worst[name] for name in _OF_WORST},
            "date": visit.day,
            "visit_decision": visit.assessment.decision,
            "images": [result.image for result in results],
            "decided_by": self.worst.result.image,
            "iop": visit.facts.pressure(self.eye),
            "held": visit.facts.held,
            **_change_cells(visit.changes.get(self.eye) if self.eye else None, ""),
            "meta": _joined(results),
        }


def _change_cells(compared: Compared | None, suffix: str) -> Record:
    if compared is None:
        return dict.fromkeys(_change_columns(suffix))
    day, change, _ = compared
    cells = day, change.summary, *(change.rim.get(sector) for sector in SECTORS)
    return dict(zip(_change_columns(suffix), cells, strict=True))


def _joined(results: Iterable[Result]) -> dict[str, str]:
    """The manifest's columns. Where the rows differ, each value stands once."""
    said: dict[str, dict[str, None]] = {}
    for result in results:
        for title, text in result.meta.items():
            said.setdefault(title, {})[text] = None
    return {title: " | ".join(filter(None, texts)) for title, texts in said.items()}

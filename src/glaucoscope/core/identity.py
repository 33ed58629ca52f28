"""Who a photograph shows. Every interface decides it here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from glaucoscope.core.header import Header
from glaucoscope.core.labels import Eye
from glaucoscope.core.person_names import same_name, words

_EYE_AFTER_DIGIT = re.compile(r"(?<=\d)(?=(left|right|o[ds]|[lr][et]?)(?![a-z]))", re.IGNORECASE)
_MOST_PARTS = 5  # of an ID, such as a UUID
_MOST_WORDS = 30  # of a file's name


class Reading(NamedTuple):
    """One measurement of eye pressure."""

    mmhg: float
    eye: Eye | None = None
    label: str | None = None  # the title of its column, which may name the method


class Person(NamedTuple):
    """What tells apart two people who were given one ID."""

    name: str | None = None
    birth_date: str | None = None
    sex: str | None = None

    def differs_from(self, *others: Person) -> str | None:
        """The first detail in which any of the others is someone else."""
        for other in others:
            if self.birth_date and other.birth_date and self.birth_date != other.birth_date:
                return "birth date"
            if self.name and other.name and not same_name(self.name, other.name):
                return "name"
            if {self.sex, other.sex} == {"F", "M"}:
                return "sex"
        return None


class PatientId(NamedTuple):
    code: str
    issuer: str | None = None

    def __str__(self) -> str:
        return f"{self.code} ({self.issuer})" if self.issuer else self.code

    def resembles(self, other: PatientId) -> bool:
        """Whether the two may be one ID, typed in two ways or once without its issuer."""
        issuers = {loose(issuer) for issuer in (self.issuer, other.issuer) if issuer}
        return loose(self.code) == loose(other.code) and len(issuers) < 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    """What is said of one photograph: by a table's row, a form, its name, its header, or all."""

    patient: str | None = None
    issuer: str | None = None
    name: str | None = None
    birth_date: str | None = None
    sex: str | None = None
    taken_at: str | None = None
    eye: Eye | None = None
    camera: str | None = None
    readings: tuple[Reading, ...] = ()
    only_eye: Eye | None = None
    issuer_assumed: bool = False  # it is only the table's source or folder
    missed_pattern: bool = False  # a pattern was to give the patient, and did not
    conflict: str | None = None  # why the photograph cannot be filed under its patient

    @property
    def patient_id(self) -> PatientId | None:
        return PatientId(self.patient, self.issuer) if self.patient else None

    @property
    def person(self) -> Person:
        return Person(self.name, self.birth_date, self.sex)

    @property
    def day(self) -> str | None:
        return self.taken_at and self.taken_at[:10]

    def completed_by(self, other: Statement) -> Self:
        """With what it lacks taken from `other`, and with the readings of both."""
        values = {name: getattr(self, name) or getattr(other, name) for name in _FIELDS}
        values["readings"] = tuple(dict.fromkeys((*self.readings, *other.readings)))
        surer = other.issuer and (not self.issuer or self.issuer_assumed > other.issuer_assumed)
        issuing = other if surer else self
        values |= {"issuer": issuing.issuer, "issuer_assumed": issuing.issuer_assumed}
        return replace(self, **values)


_FIELDS = [field.name for field in fields(Statement)]


def identify(stated: Statement, header: Header | None = None) -> Statement:
    """All that is known of a photograph. What people state outranks its DICOM header, but if the
    two describe different people, the answer has a `conflict`."""
    if header is None:
        return stated
    shot = Statement(taken_at=header.taken_at, eye=header.eye, camera=header.camera)
    own = replace(shot, patient=header.patient, issuer=header.issuer, **described(header)._asdict())
    if stated.patient and header.patient and stated.patient != header.patient:
        detail: str | None = "patient"
    elif header.issuer and not stated.issuer_assumed and stated.issuer not in (None, header.issuer):
        detail = "issuer"
    else:
        detail = stated.person.differs_from(own.person)
    if detail is None:
        return stated.completed_by(own)
    conflict = f"The DICOM header states another {detail}."
    return stated.completed_by(replace(shot, patient=header.patient, conflict=conflict))


def described(header: Header) -> Person:
    return Person(header.name, header.birth_date, header.sex)


def why_held(identity: Statement, known: Iterable[Person]) -> str | None:
    """Why a photograph cannot join those that are filed under its ID, of the people `known`."""
    detail = identity.person.differs_from(*known)
    return identity.conflict or (detail and f"This patient ID is on file with another {detail}.")


def loose(code: str) -> str:
    """Equal for `E004`, `e004`, `E-004` and `E4`, and for `412` and a spreadsheet's `412.0`."""
    whole = re.sub(r"^(\d+)[.,]00?$", r"\1", code)
    return re.sub(r"(?<!\d)0+(?=\d)", "", "".join(words(whole))) or code


def possible_ids(file_name: str) -> set[str]:
    """Each `loose` ID that a file's name or folder may hold."""
    path = PurePosixPath(file_name.replace("\\", "/")[-300:])
    spaced = _EYE_AFTER_DIGIT.sub(" ", path.stem)
    runs = [words(part)[:_MOST_WORDS] for part in {path.stem, spaced, path.parent.name}]
    return {
        loose("".join(run[start : start + length]))
        for run in runs
        for start in range(len(run))
        for length in range(1, _MOST_PARTS + 1)
    }

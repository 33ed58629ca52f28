"""The database. A change here needs a migration in `migrations/versions`.

Rows are linked by their ID columns. The relationships only read, and `Change.sync` renews them.
"""

from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKey,
    Index,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from glaucoscope.core.identity import PatientId, Person

Json = dict[str, Any]

_NO_REUSE = {"sqlite_autoincrement": True}  # a stale link must not lead to another patient


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _owner(table: str, index: bool = True) -> Any:
    return mapped_column(ForeignKey(f"{table}.id", ondelete="CASCADE"), index=index)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {Json: JSON(none_as_null=True), str: Text}

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Patient(Base):
    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("code", "issuer"), _NO_REUSE)

    code: Mapped[str]
    issuer: Mapped[str]  # empty for the clinic's own IDs
    name: Mapped[str | None]
    birth_date: Mapped[str | None]
    sex: Mapped[str | None]
    distinct: Mapped[bool] = mapped_column(default=False)  # checked against similar IDs

    visits: Mapped[list[Visit]] = relationship(
        foreign_keys="Visit.patient_id", order_by="Visit.day", viewonly=True
    )

    @property
    def key(self) -> PatientId:
        return PatientId(self.code, self.issuer or None)

    @property
    def person(self) -> Person:
        return Person(self.name, self.birth_date, self.sex)


class Visit(Base):
    """One patient on one day. Photographs without a patient have a visit to themselves."""

    __tablename__ = "visits"
    __table_args__ = (
        UniqueConstraint("patient_id", "day"),
        Index(None, "priority", "id"),
        Index(None, "signed", "priority", "id"),
        Index(None, "day", "priority", "id"),
        _NO_REUSE,
    )

    patient_id: Mapped[int | None] = _owner("patients", index=False)
    day: Mapped[str]
    version: Mapped[int] = mapped_column(default=0)  # counts every change
    held: Mapped[str | None]  # why it was not joined to the patient that it names
    named_id: Mapped[int | None] = _owner("patients")  # that patient
    programme: Mapped[Json | None]  # the rules that were in force when it began

    # A cache of its assessment, for the worklist. Only `Change` writes these.
    decision: Mapped[str | None]
    rule: Mapped[str | None]  # None until it is first assessed
    reason: Mapped[str] = mapped_column(default="")
    urgency: Mapped[str | None]
    recall_months: Mapped[int | None]
    model_decision: Mapped[str | None]
    probability: Mapped[float | None]
    prevalence: Mapped[float | None]  # that the probability assumes
    priority: Mapped[float] = mapped_column(default=0)  # negative while it holds nothing
    signed: Mapped[bool] = mapped_column(default=False)

    patient: Mapped[Patient | None] = relationship(
        foreign_keys=patient_id, lazy="joined", viewonly=True
    )
    named: Mapped[Patient | None] = relationship(foreign_keys=named_id, viewonly=True)
    photos: Mapped[list[StoredPhoto]] = relationship(order_by="StoredPhoto.id", viewonly=True)
    reports: Mapped[list[Report]] = relationship(order_by="Report.id", viewonly=True)
    events: Mapped[list[Event]] = relationship(order_by="Event.id", viewonly=True)


class StoredPhoto(Base):
    __tablename__ = "photos"
    __table_args__ = (Index(None, "waiting", "id"), _NO_REUSE)

    visit_id: Mapped[int] = _owner("visits")
    sha256: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    received: Mapped[str] = mapped_column(default=now)
    revision: Mapped[int] = mapped_column(default=0)  # counts what would change its results
    eye: Mapped[str | None]  # as a person stated it
    camera: Mapped[str | None]
    person: Mapped[Json | None]  # who it was said to show, until someone settles that
    header: Mapped[Json | None]  # who its DICOM header says that it shows
    first_patient_id: Mapped[int | None]  # for whom it came, and so whose name it may bear
    missed_pattern: Mapped[bool] = mapped_column(default=False)
    watched: Mapped[bool] = mapped_column(default=False)  # it came from the camera's folder
    aside: Mapped[bool] = mapped_column(default=False)  # it takes no part in the assessment
    uid: Mapped[str | None] = mapped_column(index=True)  # DICOM's
    pixel_digest: Mapped[str | None]
    forward: Mapped[bool] = mapped_column(default=False)  # its results go to the PACS
    waiting: Mapped[bool] = mapped_column(default=True)
    decision: Mapped[str | None]
    record: Mapped[Json | None]  # the model's answer
    heatmap: Mapped[Json | None]
    bundle: Mapped[Json | None]  # the thresholds and usual ranges of the one that answered
    correction: Mapped[Json | None]  # a reader's outlines, with who and when

    visit: Mapped[Visit] = relationship(viewonly=True)


class FindingKind(StrEnum):
    PRESSURE = auto()
    ONLY_EYE = auto()
    REFERRAL = auto()  # a reader's, which stands until the next signature


class Finding(Base):
    """Something that a person said of a visit. It is never changed, only withdrawn."""

    __tablename__ = "findings"
    __table_args__ = _NO_REUSE

    # It has one of the two. A pressure that came with a photograph goes where that goes.
    visit_id: Mapped[int | None] = _owner("visits")
    photo_id: Mapped[int | None] = _owner("photos")
    kind: Mapped[str]
    eye: Mapped[str | None]
    mmhg: Mapped[float | None]
    label: Mapped[str | None]  # a pressure's column, or a referral's urgency
    who: Mapped[str]
    at: Mapped[str] = mapped_column(default=now)
    withdrawn_by: Mapped[str | None]
    withdrawn_at: Mapped[str | None]


class Term(Base):
    """A word that finds a visit."""

    __tablename__ = "terms"

    visit_id: Mapped[int] = _owner("visits")
    # Compared byte by byte in PostgreSQL too, so that a prefix is a range of the index.
    word: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), index=True
    )


class Likeness(Base):
    """A loose form of the ID that a visit has, or may have. Visits that share one are compared."""

    __tablename__ = "likenesses"

    visit_id: Mapped[int] = _owner("visits")
    key: Mapped[str] = mapped_column(index=True)


shown = Table(
    "shown",
    Base.metadata,
    Column("report_id", ForeignKey("reports.id", ondelete="CASCADE"), primary_key=True),
    Column("photo_id", ForeignKey("photos.id", ondelete="CASCADE"), primary_key=True, index=True),
)


class Report(Base):
    """A signed report. What it says is never changed."""

    __tablename__ = "reports"
    __table_args__ = _NO_REUSE

    visit_id: Mapped[int] = _owner("visits")
    number: Mapped[int]
    reader: Mapped[str]
    login: Mapped[str | None]  # of the reader's account
    at: Mapped[str]
    basis: Mapped[str | None]  # the facts that its reader saw, as `facts.basis` lists them
    decision: Mapped[str]
    urgency: Mapped[str | None]
    model_decision: Mapped[str | None]
    note: Mapped[str]
    pdf: Mapped[bytes] = mapped_column(deferred=True)

    photos: Mapped[list[StoredPhoto]] = relationship(secondary=shown, viewonly=True)


class Event(Base):
    """A line of a visit's log. It names no patient, as it may follow a photograph elsewhere."""

    __tablename__ = "events"

    visit_id: Mapped[int] = _owner("visits")
    who: Mapped[str]
    at: Mapped[str] = mapped_column(default=now)
    what: Mapped[str]


class Message(Base):
    """One issuing of a DICOM photograph's results."""

    __tablename__ = "messages"

    photo_id: Mapped[int] = _owner("photos")
    report_id: Mapped[int | None] = _owner("reports")  # None while unverified
    revision: Mapped[int] = mapped_column(default=0)  # the photograph's
    at: Mapped[str | None] = mapped_column(default=now)
    key: Mapped[str]
    number: Mapped[int]
    supersedes: Mapped[str | None]
    record: Mapped[Json]

    photo: Mapped[StoredPhoto] = relationship(viewonly=True)
    report: Mapped[Report | None] = relationship(viewonly=True)
    deliveries: Mapped[list[Delivery]] = relationship(order_by="Delivery.id", viewonly=True)


class Delivery(Base):
    """One object of a message, on its way to the PACS."""

    __tablename__ = "deliveries"
    __table_args__ = _NO_REUSE

    message_id: Mapped[int] = _owner("messages")
    kind: Mapped[str]
    waiting: Mapped[bool] = mapped_column(default=True, index=True)
    cause: Mapped[str | None]  # why the last try failed
    due: Mapped[float] = mapped_column(default=0)  # seconds since the epoch; not tried before
    sent_at: Mapped[str | None]

    message: Mapped[Message] = relationship(viewonly=True)


class Annotation(Base):
    """One reader's outlines and label of a photograph, for training."""

    __tablename__ = "annotations"
    __table_args__ = _NO_REUSE

    photo_id: Mapped[int] = _owner("photos")
    user_id: Mapped[int | None]  # the account may be gone
    who: Mapped[str]
    at: Mapped[str] = mapped_column(default=now)
    drawn: Mapped[Json | None]  # None while the photograph is only handed out
    glaucoma: Mapped[bool | None]

    photo: Mapped[StoredPhoto] = relationship(viewonly=True)


class Import(Base):
    """A folder that was taken in at one time."""

    __tablename__ = "imports"
    __table_args__ = _NO_REUSE

    who: Mapped[str]
    at: Mapped[str] = mapped_column(default=now)

    files: Mapped[list[ImportedFile]] = relationship(order_by="ImportedFile.id", viewonly=True)


class FileState(StrEnum):
    EXPECTED = auto()
    MISSING = auto()  # a table lists it, and the folder lacked it
    REFUSED = auto()
    STORED = auto()
    DUPLICATE = auto()
    ASIDE = auto()
    NO_FILE = auto()  # a patient's row, for which no photograph was found


class ImportedFile(Base):
    __tablename__ = "imported_files"
    __table_args__ = (Index(None, "patient", "day"), _NO_REUSE)

    import_id: Mapped[int] = _owner("imports")
    photo_id: Mapped[int | None] = _owner("photos")
    path: Mapped[str]
    size: Mapped[int | None] = mapped_column(BigInteger)
    state: Mapped[str]
    cause: Mapped[str | None]
    # What was said of it. Once it is stored, the photograph has all of that, and these are None.
    patient: Mapped[str | None]
    issuer: Mapped[str | None]
    day: Mapped[str | None]
    statement: Mapped[Json | None]

    photo: Mapped[StoredPhoto | None] = relationship(viewonly=True)


class Arrival(Base):
    """A watched folder, or a file that was taken from one, by a hash that names nobody."""

    __tablename__ = "arrivals"

    digest: Mapped[str] = mapped_column(unique=True)
    at: Mapped[str] = mapped_column(default=now)


class User(Base):
    __tablename__ = "users"
    __table_args__ = _NO_REUSE

    login: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    role: Mapped[str]
    password: Mapped[str | None]  # an Argon2 hash


class Key(Base):
    """A browser's session or a program's token. Only its hash is kept."""

    __tablename__ = "keys"

    user_id: Mapped[int] = _owner("users")
    digest: Mapped[str] = mapped_column(unique=True)
    expires: Mapped[float | None]  # None for a token

    user: Mapped[User] = relationship(lazy="joined")

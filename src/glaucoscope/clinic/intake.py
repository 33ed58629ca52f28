"""Taking a photograph in: stored for good, in the right visit, and queued for screening."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import select

from glaucoscope.clinic import facts, findings, messages, patients, review
from glaucoscope.clinic.change import SOFTWARE, Actor, Change, changing
from glaucoscope.clinic.patients import clean
from glaucoscope.clinic.refusals import ConflictError, StorageError
from glaucoscope.clinic.store import Store, get
from glaucoscope.clinic.tables import Patient, StoredPhoto, Visit
from glaucoscope.core.errors import ReadError
from glaucoscope.core.header import Header, is_dicom
from glaucoscope.core.identity import Person, Statement, identify, why_held
from glaucoscope.core.labels import Decision
from glaucoscope.io import dicom
from glaucoscope.io.images import decoding, read_header

_TEXTS = ("patient", "issuer", "name", "camera")


@dataclass(frozen=True)
class Receipt:
    id: int
    visit: int
    duplicate: bool
    held: str | None


@dataclass(frozen=True)
class Incoming:
    """A file, and all that can be learnt of it without the database."""

    data: bytes
    name: str
    sha256: str
    header: Header | None
    pixel_digest: str | None

    @classmethod
    def of(cls, data: bytes, name: str) -> Incoming:
        header, pixels = None, None
        with suppress(ReadError), decoding():  # screening will give it its error record
            if is_dicom(data):
                dataset = dicom.parse(data)
                header, pixels = dicom.header(dataset), dataset.get("PixelData")
        digests = [part and hashlib.sha256(part).hexdigest() for part in (data, pixels)]
        sha256 = digests[0] or hashlib.sha256().hexdigest()
        return cls(data, clean(name) or "photograph", sha256, header, digests[1] or None)


def receive(
    store: Store,
    data: bytes,
    name: str,
    stated: Statement,
    forward: bool = False,
    who: Actor = SOFTWARE,
) -> Receipt:
    """When it returns, the photograph survives a crash. `forward` sends its results to the PACS."""
    file = Incoming.of(data, name)
    with receiving(store, who) as change:
        return take(change, file, stated, forward=forward)


@contextmanager
def receiving(store: Store, who: Actor) -> Iterator[Change]:
    """A change that may store images, and leaves none behind if it fails."""
    try:
        with changing(store, who) as change:
            yield change
    finally:
        with suppress(StorageError):
            store.sweep()


def take(
    change: Change,
    file: Incoming,
    stated: Statement,
    into: int | None = None,
    usual_day: str | None = None,
    forward: bool = False,
) -> Receipt:
    """`into` is the visit that the photograph was taken for. Its header may still hold it.
    `usual_day` is for a photograph that has no date, in place of today."""
    wanted = get(change.session, Visit, into) if into else None
    if wanted:
        stated, usual_day = _for_visit(wanted, stated), wanted.day
    header = file.header and replace(file.header, **_cleaned(file.header))
    identity = identify(replace(stated, **_cleaned(stated)), header)
    identity = replace(identity, taken_at=identity.taken_at or usual_day)
    if photo := _twin(change, file):
        _receive_again(change, photo, file, stated, identity, wanted)
        duplicate = True
    else:
        photo, duplicate = _store(change, file, stated, identity, header, wanted), False
    if forward:
        messages.forward(change.session, photo)
    visit = get(change.session, Visit, photo.visit_id)
    findings.add_readings(change, visit, identity.readings, photo)
    findings.add_only_eye(change, visit, identity.only_eye)
    return Receipt(photo.id, visit.id, duplicate, visit.held)


def file_under(change: Change, identity: Statement) -> Visit:
    """The visit for what came with this identity: its patient's, or one that is held."""
    session, day = change.session, identity.day or date.today().isoformat()
    patient = patients.find_or_add(session, identity.patient_id) if identity.patient_id else None
    held = why_held(identity, patients.people(session, patient) if patient else ())
    if not held:
        if patient:
            patients.complete(change, patient, identity.person)
        return patients.visit_for(change, patient, day)
    if patient and not identity.conflict and (visit := _held_with(change, patient, day, identity)):
        return visit
    visit = patients.visit_for(change, None, day)
    visit.held, visit.named_id = held, patient.id if patient else None
    change.sync()
    return visit


def _held_with(change: Change, patient: Patient, day: str, identity: Statement) -> Visit | None:
    """The other person's photographs of that day stay together."""
    for visit in change.session.scalars(select(Visit).filter_by(named_id=patient.id, day=day)):
        said = [Person(**photo.person) for photo in visit.photos if photo.person]
        if said and not identity.person.differs_from(*said):
            return visit
    return None


def _store(
    change: Change,
    file: Incoming,
    stated: Statement,
    identity: Statement,
    header: Header | None,
    wanted: Visit | None,
) -> StoredPhoto:
    uid = clean(header.uid) if header else None
    if uid and change.session.scalar(select(StoredPhoto.id).filter_by(uid=uid).limit(1)):
        reused = "Another photograph has this DICOM UID, with other pixels or details."
        identity = replace(identity, conflict=reused)
    nobody = not (identity.patient or identity.conflict)
    visit = wanted if wanted and nobody else file_under(change, identity)
    change.store.keep(file.sha256, file.data)
    photo = StoredPhoto(
        visit_id=visit.id,
        sha256=file.sha256,
        name=file.name,
        eye=stated.eye,
        camera=identity.camera,
        person=identity.person._asdict()
        if any(identity.person) and not identity.conflict
        else None,
        header=header and messages.stored_header(header),
        first_patient_id=visit.patient_id or visit.named_id,
        missed_pattern=identity.missed_pattern and not identity.patient,
        uid=uid,
        pixel_digest=file.pixel_digest,
    )
    change.session.add(photo)
    change.sync()
    change.touch(visit, f"Added photograph {photo.id}.")
    return photo


def _receive_again(
    change: Change,
    photo: StoredPhoto,
    file: Incoming,
    stated: Statement,
    identity: Statement,
    wanted: Visit | None,
) -> None:
    """What comes with it is added, unless it is said of someone else or of another day or eye."""
    visit = photo.visit
    patient = visit.patient or visit.named
    said = [Person(**photo.person)] if photo.person else []
    said += [visit.patient.person] if visit.patient else []
    found = photo.eye or (photo.header or {}).get("eye")
    named = stated.patient or (stated.issuer and identity.patient)
    if named and not (patient and patient.key == identity.patient_id):
        where = "under another patient" if patient else "without a patient"
    elif stated.person.differs_from(*said) or (wanted and wanted is not visit and not visit.held):
        where = "for another patient or day"
    elif stated.day not in (None, visit.day):
        where = f"under another date, {visit.day}"
    elif stated.eye and found not in (None, stated.eye):
        where = f"as the {found} eye"
    else:
        where = None
    if where:
        raise ConflictError(f"It is already stored {where}, in visit {visit.id}. Correct it there.")
    if visit.patient and stated.patient:
        patients.complete(change, visit.patient, replace(stated, **_cleaned(stated)).person)
    if stated.eye and not found and (photo.waiting or (photo.record or {})["eye"] != stated.eye):
        review.set_eye(change, photo, stated.eye)
    if photo.sha256 == file.sha256 and not change.store.whole(photo.sha256):
        change.store.keep(photo.sha256, file.data)
    # The file may have been lost, or this version may read more of it than the last.
    settled = visit.signed or photo.aside or photo.correction or photo.decision == Decision.REFER
    if not (settled or photo.waiting) and facts.photograph(photo).unread:
        review.screen_again(change, photo)


def _twin(change: Change, file: Incoming) -> StoredPhoto | None:
    """The same file, or the same DICOM instance by another route."""
    session = change.session
    if twin := session.scalar(select(StoredPhoto).filter_by(sha256=file.sha256)):
        return twin
    if not (file.header and file.header.uid):
        return None
    same = select(StoredPhoto).filter_by(uid=clean(file.header.uid), pixel_digest=file.pixel_digest)
    for photo in session.scalars(same):
        with suppress(ReadError, FileNotFoundError):
            if read_header(change.store.image(photo.sha256).read_bytes()) == file.header:
                return photo
    return None


def _for_visit(visit: Visit, stated: Statement) -> Statement:
    patient = visit.patient
    code, issuer = patient.key if patient else (None, None)
    if clean(stated.patient) not in (None, code) or clean(stated.issuer) not in (None, issuer):
        raise ConflictError(f"Visit {visit.id} is not this patient's.")
    if patient is None:
        return stated
    known = Statement(patient=code, issuer=issuer, **patient.person._asdict())
    return replace(stated, taken_at=visit.day).completed_by(known)


def _cleaned(said: Statement | Header) -> dict[str, Any]:
    return {name: clean(getattr(said, name)) for name in _TEXTS}

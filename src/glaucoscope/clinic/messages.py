"""The DICOM results that are issued for a photograph, each superseding the one before."""

import secrets
from datetime import datetime

from pydicom import Dataset
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from glaucoscope.clinic import facts
from glaucoscope.clinic.refusals import ConflictError
from glaucoscope.clinic.store import Store
from glaucoscope.clinic.tables import Delivery, Json, Message, Report, StoredPhoto, Visit
from glaucoscope.core.header import Header
from glaucoscope.core.identity import Person
from glaucoscope.io import dicom
from glaucoscope.render.overlay_layout import draw_overlay
from glaucoscope.render.report import visit_pdf
from glaucoscope.render.report_page import photograph_page

KINDS = ("measurements", "pdf", "picture")


def stored_header(header: Header) -> Json:
    return {name: getattr(header, name) for name in ("patient", "issuer", *Person._fields, "eye")}


def why_not_issued(photo: StoredPhoto) -> str | None:
    """Results go into the source's study, so its header must name the visit's patient."""
    visit, header = photo.visit, photo.header or {}
    patient = visit.patient
    if visit.held:
        return "Its identity must first be settled, and match the DICOM header."
    if photo.aside:
        return "It is set aside."
    same = header.get("patient") == (patient.code if patient else None)
    if patient and same:
        unstated = header["issuer"] is None and photo.first_patient_id == patient.id
        person = Person(*map(header.get, Person._fields))
        same = unstated or header["issuer"] == patient.key.issuer
        same = same and not person.differs_from(patient.person)
    return (
        None
        if same
        else ("Its DICOM header does not match this patient. Correct it, and send the file again.")
    )


def keep_current(session: Session, visit: Visit) -> None:
    """Issues what has changed, and stops what waits to go to the wrong patient's study."""
    photos = [photo for photo in visit.photos if photo.uid and photo.record]
    report = facts.signed_report(visit) if photos else None
    for photo in photos:
        if why_not_issued(photo):
            session.execute(delete(Delivery).where(Delivery.waiting, _of(photo)))
        elif not photo.waiting:
            _issue(session, photo, report)


def forward(session: Session, photo: StoredPhoto) -> None:
    """From now on its results go to the PACS, the latest that it already has among them."""
    photo.forward = True
    last = latest(session, photo)
    if last and not last.deliveries and not why_not_issued(photo):
        session.add_all(Delivery(message_id=last.id, kind=kind) for kind in KINDS)


def send_again(session: Session, photo: StoredPhoto) -> None:
    """All that waits goes at once, and so does the latest result, even if it was delivered."""
    if not (last := latest(session, photo)) or (why := why_not_issued(photo)):
        raise ConflictError(f"This photograph has no DICOM results. {why if last else ''}".strip())
    forward(session, photo)
    again = Delivery.waiting | (Delivery.message_id == last.id)
    session.execute(
        update(Delivery).where(_of(photo), again).values(waiting=True, due=0, cause=None)
    )


def undelivered(session: Session, photo: StoredPhoto) -> list[Delivery]:
    waiting = select(Delivery).where(Delivery.waiting, _of(photo))
    return list(session.scalars(waiting.order_by(Delivery.id)))


def latest(session: Session, photo: StoredPhoto) -> Message | None:
    newest = select(Message).filter_by(photo_id=photo.id).order_by(Message.number.desc())
    return session.scalar(newest.limit(1))


def objects(store: Store, message: Message) -> dict[str, Dataset]:
    """The same UIDs every time, so that sending again adds nothing to the PACS."""
    from glaucoscope.render.dicom_objects import Issue, result_objects

    photo, report = message.photo, message.report
    source = dicom.parse(store.image(photo.sha256).read_bytes(), pixels=False)
    result = facts.model_result(photo, store, message.record)
    assert result
    if result.pixels is None:
        raise ConflictError("The photograph's file is lost. Upload it again.")
    pdf = report.pdf if report else visit_pdf(photograph_page(result, dicom.header(source)))
    at = datetime.fromisoformat(report.at if report else message.at or photo.received).astimezone()
    reader, decision = (report.reader, report.decision) if report else (None, None)
    issued = Issue(message.key, message.number, reader, decision, message.supersedes, at)
    return result_objects(source, result, draw_overlay(result, result.pixels()), pdf, issued)


def _issue(session: Session, photo: StoredPhoto, report: Report | None) -> None:
    last, report_id = latest(session, photo), report.id if report else None
    if last and (last.report_id, last.revision) == (report_id, photo.revision):
        return
    result = facts.photograph(photo).result
    if not (result and result.width):
        return
    message = Message(
        photo_id=photo.id,
        report_id=report_id,
        revision=photo.revision,
        key=secrets.token_hex(16),
        number=last.number + 1 if last else 1,
        supersedes=last.key if last else None,
        record=result.to_dict(),
    )
    session.add(message)
    session.flush()
    session.add_all(Delivery(message_id=message.id, kind=kind) for kind in KINDS * photo.forward)


def _of(photo: StoredPhoto) -> ColumnElement[bool]:
    return Delivery.message_id.in_(select(Message.id).filter_by(photo_id=photo.id))

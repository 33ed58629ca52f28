"""`screen --reports`: a PDF for each visit."""

import hashlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from glaucoscope.batch.cohort import ScreenedVisit
from glaucoscope.batch.revisit import Rescreener
from glaucoscope.core.visits import Member
from glaucoscope.executors.base import Executor
from glaucoscope.io.manifest import Entry
from glaucoscope.pipeline.change import Comparison
from glaucoscope.render.overlays import safe_name
from glaucoscope.render.report import visit_pdf
from glaucoscope.render.report_page import visit_page


def write_reports(
    visits: Iterable[ScreenedVisit], rescreen: Rescreener, folder: Path, workers: int | None
) -> None:
    def compare(pair: tuple[Member, Member]) -> Comparison | None:
        return Comparison.of(*map(rescreen, pair))

    def write(visit: ScreenedVisit) -> None:
        name = _name(visit, rescreen.entries[visit.members[0].place])
        page = visit_page(visit, rescreen)
        for eye, (day, change, pair) in visit.changes.items():
            page = page.with_change(eye, day, change, partial(compare, pair))
        (folder / name).write_bytes(visit_pdf(page))

    list(Executor(write, workers).map(visits))


def _name(visit: ScreenedVisit, first: Entry) -> str:
    """Held visits share their ID and date with others, and a file may be listed twice."""
    patient = visit.patient
    who: object = (str(first.path), visit.members[0].place)
    if patient and not visit.facts.held:
        who = (*patient, visit.day)
    mark = hashlib.sha256(ascii(who).encode()).hexdigest()[:12]
    parts = [safe_name(patient.code if patient else first.path.stem), visit.day, mark]
    return f"{'-'.join(filter(None, parts))}.pdf"

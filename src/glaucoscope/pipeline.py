"""One photograph's way: survey, examine, measure, decide."""

from dataclasses import replace

from glaucoscope.bundle.folder import Bundle
from glaucoscope.drawing import Heatmap
from glaucoscope.geometry import Outline
from glaucoscope.io.cells import Eye
from glaucoscope.io.images import Photo
from glaucoscope.results import NO_REFER_CAVEAT, Problem, Result
from glaucoscope.stages.clarity import with_clarity
from glaucoscope.stages.decide import decide
from glaucoscope.stages.examine import Exam, examine
from glaucoscope.stages.gate import disc_problem, frame_problem
from glaucoscope.stages.measure import measure
from glaucoscope.stages.survey import View, survey


def screen_photo(photo: Photo, record: Result, bundle: Bundle) -> Result:
    """Completes `record`, which holds what was known before looking at the photograph."""
    limits = bundle.config.thresholds
    view = survey(photo.raster, bundle.models["localiser"])
    if problem := frame_problem(view, limits):
        return _retake(record, problem)
    record = _with_eye(record, view, limits.eye)
    examiner = bundle.models["classifier"]
    exam = with_clarity(examine(photo, view.disc, examiner), examiner.part.span)
    record = replace(record, quality=round(exam.quality, 3))
    if problem := disc_problem(view, exam, photo.raster.box, limits):
        return _retake(replace(record, disc=_agreed_disc(view, exam)), problem)
    return _graded(record, exam, bundle)


def _retake(record: Result, problem: Problem) -> Result:
    status, code, reason = problem
    return replace(
        record, status=status, reason_code=code, reason=reason, decision="retake", rule=status
    )


def _agreed_disc(view: View, exam: Exam) -> Outline | None:
    """A disc that cannot be graded is still reported, where both networks see it."""
    seen = exam.disc and view.disc_present and exam.disc.box.iou(view.disc) > 0.5
    return exam.disc if seen else None


def _with_eye(record: Result, view: View, needed: float) -> Result:
    seen: Eye = "right" if view.right_eye > 0.5 else "left"
    confidence = max(view.right_eye, 1 - view.right_eye)
    if record.eye is None and confidence >= needed:
        return replace(record, eye=seen, eye_source="anatomy")
    if record.eye not in (None, seen) and confidence >= 0.95:
        warning = f"Stated as the {record.eye} eye, but it looks like a {seen} eye."
        return replace(record, warnings=(*record.warnings, warning))
    return record


def _graded(record: Result, exam: Exam, bundle: Bundle) -> Result:
    assert exam.disc
    config, measures = bundle.config, measure(exam.disc, exam.cup, record.eye)
    probability = config.calibration.probability(exam.logit, measures.vcdr)
    decision, rule = decide(probability, measures.vcdr, config.thresholds)
    return replace(
        record,
        status="ok",
        decision=decision,
        rule=rule,
        probability=probability,
        disc=exam.disc,
        cup=exam.cup,
        vcdr=measures.vcdr,
        vcdr_interval=_interval(measures.vcdr, config.vcdr_margin),
        hcdr=measures.hcdr,
        area_cdr=measures.area_cdr,
        rim=measures.rim,
        isnt=measures.rim.isnt,
        warnings=record.warnings + ((NO_REFER_CAVEAT,) if decision == "no_refer" else ()),
        logit=exam.logit,
        threshold=config.thresholds.probability,
        heatmap=Heatmap(exam.heatmap, exam.window),
    )


def _interval(ratio: float, margin: float | None) -> tuple[float, float] | None:
    if margin is None:
        return None
    return round(max(0.0, ratio - margin), 3), round(min(1.0, ratio + margin), 3)

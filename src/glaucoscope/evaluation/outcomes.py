"""One row's prediction, from a bundle or from a file, held against its references."""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from glaucoscope.core.decision import Grounds, decide
from glaucoscope.core.errors import ReadError
from glaucoscope.core.geometry import Array, BareBox, Box, Outline
from glaucoscope.core.labels import Decision, Reason
from glaucoscope.core.result import Result
from glaucoscope.datasets.fingerprints import fingerprint
from glaucoscope.executors.processes import ProcessPool
from glaucoscope.io.manifest import Case
from glaucoscope.io.masks import read_masks
from glaucoscope.screener import Screener

ANATOMY = frozenset({"box", "vcdr", "eye"})


@dataclass(frozen=True, slots=True)
class Prediction:
    probability: float | None = None  # None: not graded, for `reason`
    reason: str = "no_prediction"
    referred: bool | None = None  # the tool's own decision, if it is to be used
    logit: float | None = None
    prevalence: float | None = None  # that the probability assumes, if the tool says
    vcdr: float | None = None
    eye: str | None = None  # from anatomy
    box: Box | None = None
    disc: Outline | None = None
    cup: Outline | None = None
    size: tuple[int, int] | None = None  # the photograph's width and height

    @classmethod
    def of(cls, result: Result) -> Prediction:
        return cls(
            probability=result.probability,
            reason=result.reason_code or "",
            referred=result.decision == "refer",
            logit=result.logit,
            prevalence=result.prevalence,
            vcdr=result.vcdr,
            eye=result.eye,
            box=result.disc.box if result.disc else None,
            disc=None if isinstance(result.disc, BareBox) else result.disc,
            cup=result.cup,
            size=(result.width, result.height) if result.width and result.height else None,
        )


@dataclass(frozen=True, slots=True)
class Outcome:
    case: Case
    probability: float | None
    reason: str
    referred: bool | None
    logit: float | None
    vcdr: float | None
    scores: dict[str, float] = field(default_factory=dict)  # only those that have a reference
    fingerprint: bytes | None = None
    grounds: Grounds | None = None  # of a graded photograph, and of one too unclear to clear
    error: str | None = None  # why the file could not be read
    prevalence: float | None = None

    def decision(self, threshold: float | None) -> Decision:
        """At another threshold, or the tool's own."""
        if threshold is not None and self.grounds:
            return decide(self.grounds, threshold)[0]
        if self.probability is None:
            return Decision.RETAKE
        return Decision.REFER if self.referred else Decision.NO_REFER

    def at(self, threshold: float) -> Outcome:
        if self.grounds is None:
            return self
        decision = self.decision(threshold)
        graded = decision != Decision.RETAKE
        return replace(
            self,
            probability=self.grounds.probability if graded else None,
            prevalence=self.grounds.prevalence,
            reason="" if graded else Reason.TOO_UNCLEAR,
            referred=decision == Decision.REFER,
        )


def screen_cases(
    screener: Screener, cases: Sequence[Case], workers: int | None = None
) -> Iterator[Outcome]:
    # By path, so that the stated eye is not simply echoed.
    paths = [case.entry.path for case in cases]
    with ProcessPool(partial(_screen, screener), workers, _failed) as pool:
        for case, (guess, details) in zip(cases, pool.map(paths), strict=True):
            yield replace(judge(case, guess), **details)


def _screen(screener: Screener, path: Path) -> tuple[Prediction, dict[str, Any]]:
    result, raster = screener.screen_with_pixels(path)
    if raster is None:
        return Prediction.of(result), {"error": result.reason}
    return Prediction.of(result), {"fingerprint": fingerprint(raster), "grounds": result.grounds}


def _failed(_: Path, error: ReadError) -> tuple[Prediction, dict[str, Any]]:
    return Prediction(reason=error.code), {"error": str(error)}


def judge(case: Case, guess: Prediction, offered: Set[str] = ANATOMY) -> Outcome:
    """`offered` names the fields that the tool gives at all; only those can count as missed."""
    scores = _anatomy(case, guess, offered) if offered else {}
    grounds = (
        None if guess.probability is None else Grounds(guess.probability, guess.prevalence or 0.5)
    )
    stated = guess.probability, guess.reason, guess.referred, guess.logit, guess.vcdr
    return Outcome(case, *stated, scores, grounds=grounds, prevalence=guess.prevalence)


def _anatomy(case: Case, guess: Prediction, offered: Set[str]) -> dict[str, float]:
    scores = {}
    disc, cup = (_resized(mask, guess) for mask in _masks(case))
    disc_box, cup_box = _box(disc), _box(cup)
    box, found = disc_box or case.box, guess.box
    if "box" in offered and box:
        scores["iou"] = found.iou(box) if found else 0.0
        scores["hit"] = bool(found and box.contains(found.centre))
    elif "box" in offered and case.disc_centre:
        scores["hit"] = bool(
            found and math.dist(found.centre, case.disc_centre) <= found.diameter / 2
        )
    outlined = guess.disc and guess.probability is not None
    if outlined and disc is not None:
        scores["disc_dice"] = dice(guess.disc, disc)
    if outlined and cup is not None:
        scores["cup_dice"] = dice(guess.cup, cup)
    reference = case.vcdr
    if reference is None and disc_box and cup is not None:
        reference = cup_box.height / disc_box.height if cup_box else 0.0
    if reference is not None and guess.vcdr is not None:
        scores["vcdr_error"] = guess.vcdr - reference
    if "eye" in offered and case.entry.eye:
        scores["eye"] = guess.eye == case.entry.eye
    return scores


def dice(outline: Outline | None, mask: Array) -> float:
    truth = int(np.count_nonzero(mask))
    if outline is None:
        return float(truth == 0)
    x0, y0 = np.maximum(np.floor(outline.box[:2]), 0).astype(int)
    x1, y1 = np.ceil(outline.box[2:]).astype(int)
    part = mask[y0:y1, x0:x1]
    inside = Outline.of(outline.array - (x0, y0)).coverage(*part.shape[::-1]) >= 0.5
    return float(2 * np.count_nonzero(inside & part) / max(int(inside.sum()) + truth, 1))


def _masks(case: Case) -> tuple[Array | None, Array | None]:
    try:
        return read_masks(case.disc_mask, case.cup_mask)
    except ReadError as error:
        raise case.row.error(str(error).rstrip(".")) from error


def _resized(mask: Array | None, guess: Prediction) -> Array | None:
    if mask is not None and guess.size and guess.size != mask.shape[::-1]:
        return cv2.resize(mask.astype(np.float32), guess.size) >= 0.5
    return mask


def _box(mask: Array | None) -> Box | None:
    if mask is None or not mask.any():
        return None
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(x, y, x + width, y + height)

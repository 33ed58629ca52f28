"""Carrying out a recipe's rounds on the two networks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

import torch

from glaucoscope.batch.workers import ordered_map
from glaucoscope.bundle.config import Part
from glaucoscope.bundle.folder import Bundle
from glaucoscope.bundle.runtime import Model
from glaucoscope.errors import UsageError
from glaucoscope.preprocess import cut
from glaucoscope.training.examine_lesson import ExamineLesson
from glaucoscope.training.examples import Example
from glaucoscope.training.export import load_weights, to_onnx
from glaucoscope.training.loop import Curve, Settings, fit
from glaucoscope.training.networks import NETWORKS, Network
from glaucoscope.training.recipe import Architecture, NetworkName, Recipe, Round
from glaucoscope.training.relabel import relabel
from glaucoscope.training.survey_lesson import SurveyLesson

_LESSONS: dict[NetworkName, type[SurveyLesson | ExamineLesson]] = {
    "survey": SurveyLesson,
    "examine": ExamineLesson,
}


@dataclass
class Pupil:
    part: Part
    network: Network
    taught: bool
    onnx: bytes | None = None  # the export of the present weights, once made


class Course:
    """The networks and their examples, as they stand between rounds."""

    def __init__(
        self, recipe: Recipe, start: Bundle | None, examples: Iterable[Example], settings: Settings
    ) -> None:
        self.examples, self.settings = list(examples), settings
        self.pupils: dict[NetworkName, Pupil] = {}
        for name in get_args(NetworkName):
            torch.manual_seed(settings.seed)
            if name in recipe.networks:
                self.pupils[name] = _new(name, recipe.networks[name])
            else:
                assert start
                self.pupils[name] = _inherited(name, start)

    def teach(self, number: int, plan: Round, work: Path) -> Curve:
        pupil = self.pupils[plan.network]
        lesson, exam = (
            _LESSONS[plan.network](
                [example for example in self.examples if example.case.split == split],
                pupil.part,
                augment=split == "train",
                consistency=plan.consistency,
            )
            for split in ("train", "val")
        )
        if not (lesson.examples and exam.examples):
            raise UsageError(
                f"Round {number} has no photographs with a known disc in train or in val. "
                "Give disc masks or boxes, or set relabel = true in the recipe."
            )
        settings = replace(self.settings, seed=self.settings.seed + number)
        curve = fit(pupil.network, (lesson, exam), plan, work / f"round-{number}", settings)
        pupil.taught, pupil.onnx = True, None
        return curve

    def relabel(self) -> None:
        surveyor, examiner = self._model("survey"), self._model("examine")
        if surveyor is None:
            raise UsageError("The recipe relabels before it has trained the survey network.")
        work = partial(relabel, surveyor=surveyor, examiner=examiner)
        for index, example in enumerate(ordered_map(work, self.examples)):
            self.examples[index] = example

    def export(self, name: NetworkName) -> bytes:
        pupil = self.pupils[name]
        if pupil.onnx is None:
            pictures = [cut(e.frame, e.field, pupil.part.size) for e in self.examples[:3]]
            pupil.onnx = to_onnx(pupil.network, pupil.part, pictures)
        return pupil.onnx

    def _model(self, name: NetworkName) -> Model | None:
        pupil = self.pupils[name]
        return Model(pupil.part, self.export(name)) if pupil.taught else None


def _new(name: NetworkName, design: Architecture) -> Pupil:
    backbone, size = design.backbone, design.size
    if name == "survey":
        part = Part(roles=["gate", "localiser"], input="frame", architecture=backbone, size=size)
    else:
        part = Part(
            roles=["segmenter", "classifier"],
            input="disc",
            architecture=backbone,
            size=size,
            span=design.span,
        )
    return Pupil(part, NETWORKS[name](backbone, design.pretrained), taught=False)


def _inherited(name: NetworkName, start: Bundle) -> Pupil:
    part, onnx = start.config.parts[name], start.read(f"{name}.onnx")
    network = NETWORKS[name](part.architecture, pretrained=False)
    load_weights(network, onnx)
    return Pupil(part, network, taught=True, onnx=onnx)

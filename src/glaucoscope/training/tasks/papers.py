"""Training the papers' networks, with the papers' own augmentation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from numpy.random import Generator
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as T

from glaucoscope.core.geometry import Array, Outline, Point, Window
from glaucoscope.core.preprocess import cut
from glaucoscope.pipeline.classify import input_window
from glaucoscope.training.data.examples import Example
from glaucoscope.training.tasks.task import Batch, Sample, Task, collate

_UNCROPPED = 256 / 227  # the two-stage paper's picture over its crop
_FIVE_CROPS = ((0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1))
_COLOUR = {  # each with its range
    "brightness": (T.adjust_brightness, 0.875, 1.125),
    "contrast": (T.adjust_contrast, 0.5, 1.5),
    "saturation": (T.adjust_saturation, 0.5, 1.5),
    "hue": (T.adjust_hue, -0.05, 0.05),
}


class _PaperTask(Task):
    """Early stopping compares small differences, so each `val` photograph counts exactly once.
    A larger `val` than an epoch's worth is represented by the same random part every time."""

    @property
    def validation_steps(self) -> int:
        return min(self.plan.steps_per_epoch, math.ceil(len(self.examples) / self.plan.batch))

    def validation_batch(self, number: int) -> Batch:
        rng, size = np.random.default_rng(0), self.plan.batch
        rows = rng.permutation(len(self.examples))[number * size :][:size]
        return collate([self.sample(self.examples[row], rng) for row in rows])


class ClassifyTask(_PaperTask):
    @staticmethod
    def sampling_weight(example: Example) -> float:
        return float(example.case.glaucoma is not None and example.box is not None)

    def samples(self, rng: Generator) -> Iterator[Sample]:
        """Drawn at random or, when stratified, with glaucoma at even intervals from the first."""
        classes = [[e for e in self.examples if e.case.glaucoma is sick] for sick in (False, True)]
        proportional = self.plan.stratified == "proportional"
        share = len(classes[True]) / len(self.examples) if proportional else 0.5
        for turn in count():
            due = math.ceil((turn + 1) * share) > math.ceil(turn * share)
            pool = classes[due] if self.plan.stratified and all(classes) else self.examples
            yield self.sample(pool[rng.integers(len(pool))], rng)

    def sample(self, example: Example, rng: Generator) -> Sample:
        assert example.box
        assert example.closeup
        changes = self.plan.augment if self.augment else []
        window = _moved(input_window(self.part, example.frame.box, example.box), changes, rng)
        raster = example.closeup if self.part.input == "disc" else example.frame
        picture = _recoloured(cut(raster, window, self.part.size), changes, rng)
        return {"pixels": picture, "glaucoma": bool(example.case.glaucoma)}

    def losses(self, outputs: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
        return {"glaucoma": F.binary_cross_entropy_with_logits(outputs[0], batch["glaucoma"])}

    def answers(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor:
        return torch.stack([batch["glaucoma"], outputs[0].float()], 1)

    def scores(self, answers: Array) -> dict[str, float]:
        y_true, logits = answers.T
        scores = {"accuracy": float(np.mean((logits > 0) == y_true))}
        if np.ptp(y_true) and np.isfinite(logits).all():
            scores["AUC"] = float(roc_auc_score(y_true, logits))
        return scores


class DetectTask(_PaperTask):
    @staticmethod
    def sampling_weight(example: Example) -> float:
        return float(example.box is not None)

    def sample(self, example: Example, rng: Generator) -> Sample:
        assert example.box
        changes, size = self.plan.augment if self.augment else [], self.part.size
        window = _moved(example.field, changes, rng)
        box = Outline.of(window.from_photo(np.reshape(example.box, (2, 2))) * size).box
        picture = _recoloured(cut(example.frame, window, size), changes, rng)
        return {"pixels": picture, "box": np.array(box)}

    def losses(self, outputs: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
        return dict(zip(("class", "box", "objectness", "proposal"), outputs, strict=True))


def _moved(window: Window, changes: Sequence[str], rng: Generator) -> Window:
    centre, side = np.array(window.centre), window.side
    if "crop" in changes:
        side *= rng.uniform(0.875, 1)
        centre += rng.uniform(-0.5, 0.5, 2) * (window.side - side)
    if "five_crops" in changes:
        centre += np.array(_FIVE_CROPS[rng.integers(5)]) * side * (_UNCROPPED - 1) / 2
    across, down = (name in changes and rng.random() < 0.5 for name in ("mirror", "flip"))
    return replace(
        window, centre=Point(*centre), side=side, mirrored=across != down, angle=np.pi * down
    )


def _recoloured(picture: Array, changes: Sequence[str], rng: Generator) -> Array:
    pixels = torch.from_numpy(picture).permute(2, 0, 1)
    for name, (adjust, low, high) in _COLOUR.items():
        if name in changes:
            pixels = adjust(pixels, rng.uniform(low, high))
    return pixels.permute(1, 2, 0).numpy()

"""Training the examine network: outlines, gradability and glaucoma, together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from glaucoscope.core.geometry import Array, Box, Outline, Point, Window
from glaucoscope.core.preprocess import cut
from glaucoscope.io.manifest import Case
from glaucoscope.models.config import Part
from glaucoscope.models.vocabulary import Condition
from glaucoscope.training.data import augment
from glaucoscope.training.data.examples import Example
from glaucoscope.training.data.non_fundus import other_thing
from glaucoscope.training.data.warp import warp_cup
from glaucoscope.training.networks.default import Examiner
from glaucoscope.training.recipe import Round
from glaucoscope.training.tasks import shape
from glaucoscope.training.tasks.task import Batch, Sample, Task, weighted_mean

CUP_SAMPLING_WEIGHT = 2.0  # photographs with a drawn cup are scarce
# A model-labelled cup must not hold the rim where a diagnosis would move it.
_MODEL_LABEL_WEIGHTS = (0.3, 0.15)  # disc, cup
_FAMILIAR_BATCHES = 50
_CONDITION_ODDS = (0.87, 0.055, 0.012, 0.02, 0.043)
_UNREADABLE = 1  # the lowest grade in a manifest's `clarity` column


class ExamineTask(Task):
    def __init__(self, examples: Sequence[Example], part: Part, plan: Round, augment: bool) -> None:
        drawn = [e for e in examples if e.case.disc_mask] if plan.outlines_only else examples
        super().__init__(drawn, part, plan, augment)
        classes = {(e.case.source, e.case.glaucoma) for e in self.examples}
        sources = {source for source, _ in classes}
        # The camera of a source with one class would become the label.
        mixed = {source for source in sources if {(source, True), (source, False)} <= classes}
        self._diagnosed = set() if plan.outlines_only else mixed or sources

    @staticmethod
    def sampling_weight(example: Example) -> float:
        case = example.case
        if example.box is None:
            return 0.0
        if case.cup_mask:
            return CUP_SAMPLING_WEIGHT
        if case.glaucoma is not None:
            return 1.0
        return 0.6 if case.disc_mask else 0.25

    def samples(self, rng: Generator) -> Iterator[Sample]:
        """With `consistency`, each eye comes twice in a row, the second time as another file."""
        while True:
            example = self.draw(rng)
            yield self.sample(example, rng)
            if self.plan.consistency and example.closeup and example.box:
                other = augment.another_file(example.closeup, example.box.diameter, rng)
                yield self.sample(replace(example, closeup=other), rng)

    def sample(self, example: Example, rng: Generator) -> Sample:
        case, box, size = example.case, example.box, self.part.size
        assert box
        assert example.closeup
        window = self._window(box, rng)
        disc = box.diameter / window.side * size
        condition = Condition(int(rng.choice(len(Condition), p=_CONDITION_ODDS)))
        closeup = example.closeup
        if self.augment and not self.plan.consistency and rng.random() < 0.3:
            closeup = augment.another_file(closeup, box.diameter, rng)
        picture = cut(closeup, window, size)
        edge, cup = (
            outline and Outline.of(window.from_photo(outline.array) * size)
            for outline in (example.disc, example.cup)
        )
        diagnosed = case.glaucoma is not None and case.source in self._diagnosed
        chance = 0.4 if case.cup_mask else 0 if diagnosed else 0.3
        if self.augment and edge and cup and rng.random() < chance:
            picture, cup = warp_cup(picture, edge, cup, rng)
            diagnosed = False
        if condition in augment.FAULTS and rng.random() < 0.15:  # the survey may then miss the disc
            picture = self._elsewhere(example, picture, rng)
        # Haze and defocus arise before the camera adds its noise and compression.
        optical = condition is Condition.BLURRED and rng.random() < 0.7
        if optical:
            picture = augment.spoil(picture, condition, disc, rng)
        if self.augment:
            if rng.random() < 0.12:
                picture = augment.field_edge(picture, disc, rng)
            outside = ~picture.any(axis=2)
            if condition is Condition.GRADABLE and rng.random() < 0.15:
                picture = augment.hamper(picture, disc, rng)
            picture = augment.another_camera(picture, disc, rng)
            picture[outside] = 0
        if condition is Condition.NO_DISC:
            picture = self._without_disc(example, picture, disc, rng)
        elif condition in augment.FAULTS and not optical:
            picture = augment.spoil(picture, condition, disc, rng)
        if self.augment and rng.random() < 0.35:
            longest = disc * max(1, 1 / window.stretch)
            picture = augment.tight_crop(picture, longest * rng.uniform(1.1, self.part.span), rng)
        if condition is Condition.GRADABLE and _unreadable(case):
            condition = Condition.BLURRED
        gradable = condition is Condition.GRADABLE
        trust = np.where([bool(case.disc_mask), bool(case.cup_mask)], 1, _MODEL_LABEL_WEIGHTS)
        return {
            "pixels": picture,
            "masks": np.stack([_mask(edge, size), _mask(cup, size)]),
            "mask_weights": trust * [bool(edge), bool(cup)] * gradable,
            "vcdr": cup.box.height / edge.box.height if edge and cup else 0,
            "vcdr_known": bool(gradable and edge and cup and case.cup_mask),
            "condition": condition,
            "condition_known": _vouched(case) or not gradable,
            "glaucoma": bool(case.glaucoma),
            "glaucoma_weight": gradable * diagnosed / self.sampling_weight(example),
        }

    def finish(self, network: nn.Module, rng: Generator) -> None:
        assert isinstance(network, Examiner)
        count = min(_FAMILIAR_BATCHES, self.plan.epochs * self.plan.steps_per_epoch)
        batches = (self.batch(32, rng) for _ in range(count))
        with torch.no_grad():
            features = [
                network.pooled(batch["pixels"][batch["condition"] == Condition.GRADABLE].float())
                for batch in batches
            ]
            network.strangeness.fit(torch.cat(features))

    def _window(self, disc: Box, rng: Generator) -> Window:
        side = disc.diameter * self.part.span
        if not self.augment:
            return Window(disc.centre, side)
        centre = disc.centre + rng.normal(0, 0.055, 2) * disc.diameter
        side *= np.exp(rng.normal(0, 0.09))
        stretch = augment.squash(rng)
        side *= (1 + 1 / stretch) / 2  # the crop follows the mean of the disc's width and height
        angle = rng.normal(0, 0.2) + np.pi * (rng.random() < 0.25)
        return Window(Point(*centre), side, angle, rng.random() < 0.5, stretch)

    def _without_disc(self, example: Example, picture: Array, disc: float, rng: Generator) -> Array:
        way = rng.random()
        if way < 0.15:
            return other_thing(len(picture), rng)
        elsewhere = self._elsewhere(example, picture, rng) if way < 0.55 else picture
        return augment.cover(picture, disc, rng) if elsewhere is picture else elsewhere

    def _elsewhere(self, example: Example, fallback: Array, rng: Generator) -> Array:
        """A crop of the retina away from the disc, if the photograph has room for one."""
        assert example.box
        field, disc = example.field, example.box
        for _ in range(8):
            centre = field.centre + rng.uniform(-0.4, 0.4, 2) * field.side
            if np.hypot(*(centre - disc.centre)) > 1.3 * disc.diameter:
                side = disc.diameter * self.part.span * rng.uniform(0.8, 2)
                return cut(example.frame, Window(Point(*centre), side), self.part.size)
        return fallback

    def losses(self, outputs: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
        masks, condition, glaucoma = outputs[:3]
        target = batch["masks"]
        logits = F.interpolate(masks.contiguous(), size=target.shape[-2:], mode="bilinear")
        found = logits.sigmoid()
        dice = (2 * (found * target).sum((2, 3)) + 1) / ((found + target).sum((2, 3)) + 1)
        pixelwise = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        outlines = 1 - dice + 2 * pixelwise.mean((2, 3))
        smoothed = batch["glaucoma"] * 0.94 + 0.03
        texture = F.binary_cross_entropy_with_logits(glaucoma, smoothed, reduction="none")
        from_shape = shape.shape_logit(logits)
        rim = F.binary_cross_entropy_with_logits(from_shape, smoothed, reduction="none")
        vcdr = F.smooth_l1_loss(
            shape.vertical_ratio(logits), batch["vcdr"], reduction="none", beta=0.02
        )
        gate = F.cross_entropy(condition, batch["condition"].long(), reduction="none")
        losses = {
            "disc": 3 * weighted_mean(outlines[:, 0], batch["mask_weights"][:, 0]),
            "cup": 3 * weighted_mean(outlines[:, 1], batch["mask_weights"][:, 1]),
            "condition": 0.7 * weighted_mean(gate, batch["condition_known"]),
            "vcdr": 3 * weighted_mean(vcdr, batch["vcdr_known"]),
            "glaucoma": 0.7 * weighted_mean(texture, batch["glaucoma_weight"]),
            "rim": 0.6 * weighted_mean(rim, batch["glaucoma_weight"]),
        }
        if self.plan.consistency:
            scores = torch.stack([glaucoma, from_shape], dim=1)
            gaps = F.smooth_l1_loss(scores[::2], scores[1::2], reduction="none").mean(1)
            gradable = (batch["glaucoma_weight"] > 0).view(-1, 2).all(1)
            losses["agree"] = self.plan.consistency * weighted_mean(gaps, gradable.float())
        return losses


def _mask(outline: Outline | None, size: int) -> Array:
    """At half the picture's size."""
    if outline is None:
        return np.zeros((size // 2, size // 2), np.float32)
    return Outline.of(outline.array / 2).coverage(size // 2, size // 2)


def _vouched(case: Case) -> bool:
    """Only a photograph that somebody diagnosed, marked or graded is known to be gradable."""
    marked = bool(case.disc_mask or case.disc_centre)
    return case.glaucoma is not None or marked or case.row.text("good") == "1"


def _unreadable(case: Case) -> bool:
    return case.row.text("clarity") == str(_UNREADABLE) and not _vouched(case)

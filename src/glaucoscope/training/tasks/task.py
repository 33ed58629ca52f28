"""What the training loop needs from a task, and how examples are drawn for it."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from glaucoscope.core.geometry import Array
from glaucoscope.models.config import Part
from glaucoscope.training.data.examples import Example
from glaucoscope.training.recipe import Round

Sample = dict[str, Array | float]
Batch = dict[str, Tensor]

_VALIDATION_STEPS = 12


class Task(ABC):
    """Makes samples for one network and scores its answers."""

    def __init__(self, examples: Sequence[Example], part: Part, plan: Round, augment: bool) -> None:
        self.part, self.plan, self.augment = part, plan, augment
        self.examples = [example for example in examples if self.sampling_weight(example) > 0]
        self._odds = np.cumsum(balanced_odds(self.examples, self.sampling_weight))

    def draw(self, rng: Generator) -> Example:
        return self.examples[int(np.searchsorted(self._odds, rng.random() * self._odds[-1]))]

    def samples(self, rng: Generator) -> Iterator[Sample]:
        while True:
            yield self.sample(self.draw(rng), rng)

    def batch(self, size: int, rng: Generator) -> Batch:
        return collate(list(islice(self.samples(rng), size)))

    def numbered_batch(self, seed: int, number: int) -> Batch:
        return self.batch(self.plan.batch, np.random.default_rng([seed, number]))

    @property
    def validation_steps(self) -> int:
        return min(_VALIDATION_STEPS, math.ceil(self.plan.steps_per_epoch / 8))

    def validation_batch(self, number: int) -> Batch:
        return self.numbered_batch(0, number)

    def answers(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor:
        """What `scores` needs of each sample, as rows."""
        return torch.empty(0)

    def scores(self, answers: Array) -> dict[str, float]:
        """Figures for the learning curves that are not means over batches."""
        return {}

    def finish(self, network: nn.Module, rng: Generator) -> None:  # noqa: B027
        """Fits whatever gradients do not, once the network has been trained."""

    @staticmethod
    @abstractmethod
    def sampling_weight(example: Example) -> float:
        """How much more often than usual to draw the example; 0 to leave it out."""

    @abstractmethod
    def sample(self, example: Example, rng: Generator) -> Sample: ...

    @abstractmethod
    def losses(self, outputs: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]: ...


def collate(samples: Sequence[Sample]) -> Batch:
    """The pixels stay bytes, a quarter of the size, until they reach the network's device."""
    batch = {
        name: torch.from_numpy(np.array([sample[name] for sample in samples]))
        for name in samples[0]
    }
    pixels = batch.pop("pixels").permute(0, 3, 1, 2)  # channels last in memory
    return {name: values.float() for name, values in batch.items()} | {"pixels": pixels}


def balanced_odds(
    examples: Sequence[Example], sampling_weight: Callable[[Example], float]
) -> Array:
    """Odds that make both classes equally likely within a source, so that the camera says
    nothing of the label. A source's share grows with the square root of its size."""
    groups: dict[tuple[str, bool | None], list[int]] = defaultdict(list)
    for index, example in enumerate(examples):
        groups[example.case.source, example.case.glaucoma].append(index)
    odds = np.array([sampling_weight(example) * example.weight for example in examples])
    for (source, label), members in groups.items():
        labelled = sum(len(groups.get((source, known), ())) for known in (False, True))
        share = len(members) ** 0.5 if label is None else labelled**0.5 / 2
        odds[members] *= share / len(members)
    return odds


def weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)

"""The one training loop, for every network of every recipe."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Callback, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from timm.optim.rmsprop_tf import RMSpropTF
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, Sampler

from glaucoscope.core.errors import UsageError
from glaucoscope.training.networks.default import Network
from glaucoscope.training.precision import best_precision, depthwise_in_float
from glaucoscope.training.recipe import Round
from glaucoscope.training.tasks.task import Batch, Task

_OPTIMISERS: dict[str, Callable[[list[dict[str, Any]]], torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, foreach=True),
    "adam": partial(torch.optim.Adam, foreach=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, eps=1e-3),
    "rmsprop_tf": partial(RMSpropTF, alpha=0.9, eps=1.0, momentum=0.9),  # TF-Slim's defaults
}

Curve = list[dict[str, float]]  # each epoch's mean losses, and the task's scores


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    progress: bool = False
    loaders: int = 0  # processes that prepare batches
    trainer: dict[str, Any] = field(default_factory=dict)  # passed to Lightning's Trainer


def fit(
    network: Network, tasks: tuple[Task, Task], plan: Round, folder: Path, settings: Settings
) -> Curve:
    """Trains `network` in place on the first task, and validates on the second.

    A checkpoint in `folder` is resumed exactly: every batch follows from the seed and its number.
    """
    learner = _Learner(network, tasks, plan, settings)
    last = folder / "last.ckpt"
    if last.exists():
        checkpoint = torch.load(last, map_location="cpu", mmap=True)
        learner.load_state_dict(checkpoint["state_dict"])
        learner.on_load_checkpoint(checkpoint)
        del checkpoint  # Windows cannot replace a file that is mapped
    if not learner.finished:
        network.freeze(plan.frozen)
        network.to(memory_format=torch.channels_last).train()
        with depthwise_in_float(network):
            try:
                trainer = _trainer(plan, folder, settings)
                trainer.fit(learner, ckpt_path=last if last.exists() else None, weights_only=True)
            except SystemExit:  # how Lightning passes on Ctrl-C and SIGTERM
                raise KeyboardInterrupt from None
    if learner.best:
        network.load_state_dict(learner.best)
    network.cpu().eval()
    return learner.curve


def best_epoch(curve: Curve, plan: Round) -> int:
    """The first with the best figure on `val`, counted from 0. A diverged one is the worst."""
    if plan.monitor == "auc":
        return int(np.argmax([epoch.get("val AUC", 0) for epoch in curve]))
    return int(np.argmin(np.nan_to_num([epoch["val"] for epoch in curve], nan=math.inf)))


def leading() -> bool:
    """With several devices, every process trains and only the first writes."""
    return bool(rank_zero_only.rank == 0)  # type: ignore[attr-defined]


def _trainer(plan: Round, folder: Path, settings: Settings) -> lightning.Trainer:
    callbacks: list[Callback] = [
        ModelCheckpoint(folder, "last", enable_version_counter=False, save_on_train_epoch_end=True)
    ]
    if settings.progress:
        callbacks.append(TQDMProgressBar())
    options = {
        "devices": 1,
        "precision": best_precision(),
        "gradient_clip_val": plan.clip,
        **settings.trainer,
    }
    try:
        return lightning.Trainer(
            max_epochs=plan.epochs,
            callbacks=callbacks,
            logger=False,
            enable_progress_bar=settings.progress,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            **options,
        )
    except (TypeError, ValueError, MisconfigurationException) as error:
        raise UsageError(f"Lightning refused the --trainer options: {error}") from error


class _Batches(Dataset[Batch]):
    def __init__(self, make: Callable[[int], Batch]) -> None:
        self.make = make

    def __getitem__(self, number: int) -> Batch:
        return self.make(number)


class _Numbers(Sampler[int]):
    """The numbers of this epoch's batches for this device."""

    def __init__(self, learner: _Learner) -> None:
        self.learner, self.steps = learner, learner.plan.steps_per_epoch

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[int]:
        # Not by Lightning's epoch: on resuming, it starts the loaders before it counts that up.
        first, trainer = len(self.learner.curve) * self.steps, self.learner.trainer
        for step in range(first, first + self.steps):
            yield step * trainer.world_size + trainer.global_rank


class _Learner(lightning.LightningModule):
    def __init__(
        self, network: Network, tasks: tuple[Task, Task], plan: Round, settings: Settings
    ) -> None:
        super().__init__()
        self.network, self.plan, self.settings = network, plan, settings
        self.task, self.validation = tasks
        self.curve: Curve = []
        self.best: dict[str, Tensor] = {}  # kept only with early stopping
        self.answers: dict[str, list[Tensor]] = defaultdict(list)  # this epoch's, by split

    def train_dataloader(self) -> DataLoader[Batch]:
        batches = _Batches(partial(self.task.numbered_batch, self.settings.seed))
        numbers, loaders = _Numbers(self), self.settings.loaders
        return DataLoader(
            batches, None, sampler=numbers, num_workers=loaders, persistent_workers=loaders > 0
        )

    def val_dataloader(self) -> DataLoader[Batch]:
        numbers = range(self.validation.validation_steps)
        return DataLoader(_Batches(self.validation.validation_batch), None, sampler=numbers)

    def training_step(self, batch: Batch) -> Tensor:
        torch.manual_seed(self.settings.seed * 1_000_003 + self.global_step)  # for dropout
        return self._loss("train", self.task, batch)

    def validation_step(self, batch: Batch) -> Tensor:
        return self._loss("val", self.validation, batch)

    def _loss(self, split: str, task: Task, batch: Batch) -> Tensor:
        outputs = self.network.respond(batch)
        losses = task.losses(outputs, batch)
        self.answers[split].append(task.answers(outputs, batch).detach().cpu())
        total = torch.stack(list(losses.values())).sum()
        named = {split: total} | {f"{split} {name}": loss for name, loss in losses.items()}
        size = len(batch["pixels"])
        self.log_dict(named, on_step=False, on_epoch=True, batch_size=size, sync_dist=True)
        return total

    def on_train_epoch_end(self) -> None:
        losses = {name: float(value) for name, value in self.trainer.callback_metrics.items()}
        scores = {
            f"{split} {name}": score
            for split, answers in self.answers.items()
            for name, score in self.task.scores(torch.cat(answers).numpy()).items()
        }
        self.answers.clear()
        self.curve.append(losses | scores)
        if self.plan.patience and not self._stale:
            self.best = {k: v.detach().cpu().clone() for k, v in self.network.state_dict().items()}
        self.trainer.should_stop = self.finished

    @property
    def finished(self) -> bool:
        """Follows from the curve alone, so that a round that stopped early is never resumed."""
        plan = self.plan
        return len(self.curve) >= plan.epochs or self._stale >= (plan.patience or math.inf)

    @property
    def _stale(self) -> int:
        return len(self.curve) - 1 - best_epoch(self.curve, self.plan) if self.curve else 0

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(curve=self.curve, best=self.best)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curve, self.best = checkpoint["curve"], checkpoint["best"]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        plan = self.plan
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for name, weights in self.network.named_parameters():
            groups.setdefault(("backbone" in name, weights.ndim > 1), []).append(weights)
        optimiser = _OPTIMISERS[plan.optimiser](
            [
                {
                    "params": weights,
                    "lr": plan.learning_rate * (plan.backbone_rate if in_backbone else 1),
                    "weight_decay": plan.weight_decay * decays,
                }
                for (in_backbone, decays), weights in groups.items()
            ]
        )
        total = plan.epochs * plan.steps_per_epoch

        def rate(step: int) -> float:
            if plan.schedule == "constant":
                return 1
            if plan.schedule == "step":
                return 1 if step < 0.75 * total else 0.1
            return min(1, (step + 1) / (0.04 * total)) * (1 + math.cos(math.pi * step / total)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("lightning")

from glaucoscope.training.loop import best_epoch
from glaucoscope.training.recipe import Round
from glaucoscope.training.tasks.papers import ClassifyTask

quick = settings(max_examples=30, derandomize=True, deadline=None)


class NumberedTask(ClassifyTask):
    """Each sample's one pixel says which example it came from."""

    def sample(self, example, rng):
        return {"pixels": np.full((1, 1, 3), example.number), "glaucoma": example.case.glaucoma}


def task_of(glaucoma, normal, **plan):
    cases = [SimpleNamespace(glaucoma=n < glaucoma, source="a") for n in range(glaucoma + normal)]
    examples = [SimpleNamespace(case=c, box=(), weight=1, number=n) for n, c in enumerate(cases)]
    plan = Round(network="classify", epochs=1, learning_rate=1, **plan)
    return NumberedTask(examples, None, plan, augment=False)


def validated(task):
    batches = map(task.validation_batch, range(task.validation_steps))
    return [int(number) for batch in batches for number in batch["pixels"][:, 0, 0, 0]]


@quick
@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 64))
def test_a_proportional_batch_has_its_share_of_glaucoma_and_never_none(glaucoma, normal, size):
    task = task_of(glaucoma, normal, stratified="proportional")
    drawn = sum(s["glaucoma"] for s in islice(task.samples(np.random.default_rng(0)), size))
    assert drawn >= 1
    assert abs(drawn - size * glaucoma / (glaucoma + normal)) <= 1


def test_a_stratified_batch_is_half_glaucoma():
    batch = task_of(3, 90, stratified=True).batch(32, np.random.default_rng(0))
    assert batch["glaucoma"].sum() == 16


@quick
@given(st.integers(1, 50), st.integers(1, 50), st.integers(1, 40))
def test_validation_counts_each_photograph_once(glaucoma, normal, size):
    numbers = validated(task_of(glaucoma, normal, batch=size))
    assert sorted(numbers) == list(range(glaucoma + normal))


def test_a_large_val_is_cut_to_one_fixed_part_with_both_classes():
    task = task_of(500, 500, batch=10, steps_per_epoch=4)
    numbers = validated(task)
    assert (len(set(numbers)), numbers) == (40, validated(task))
    assert min(numbers) < 500 <= max(numbers)


def test_the_curves_scores_are_those_counted_by_hand():
    answers = np.array([[1, 2.0], [1, -1.0], [0, -3.0], [0, -0.5]])
    assert task_of(1, 1).scores(answers) == {"accuracy": 0.75, "AUC": 0.75}
    assert task_of(1, 1).scores(answers[:2]) == {"accuracy": 0.5}


@pytest.mark.parametrize(("monitor", "best"), [("loss", 1), ("auc", 2)])
def test_early_stopping_keeps_the_first_best_epoch_and_never_a_diverged_one(monitor, best):
    figures = [(0.6, 0.8), (0.3, 0.9), (0.4, 0.95), (0.3, 0.95)]
    curve = [*({"val": loss, "val AUC": auc} for loss, auc in figures), {"val": np.nan}]
    plan = Round(network="classify", epochs=9, learning_rate=1, monitor=monitor)
    assert best_epoch(curve, plan) == best


def test_only_a_classifier_monitors_its_auc():
    with pytest.raises(ValueError, match="only the classify network"):
        Round(network="detect", epochs=1, learning_rate=1, monitor="auc")

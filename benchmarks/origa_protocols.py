"""The two-stage paper's protocols for its classifier, which split all of origa afresh.

The held-out rows are scored after every epoch, for the curves. Nothing is chosen by them.
"""

import shutil
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.model_selection import KFold, ShuffleSplit
from study import (
    Series,
    Study,
    default_answers,
    diagnosis,
    print_table,
    softmax_answers,
    with_interval,
    with_spread,
)

from glaucoscope.core.preprocess import as_batch
from glaucoscope.io.manifest import Case
from glaucoscope.training.loop import Settings
from glaucoscope.training.networks.trainable import TrainableModel
from glaucoscope.training.recipe import load_recipe
from glaucoscope.training.rounds import TrainingRun
from glaucoscope.training.tasks.papers import ClassifyTask

RECIPE = "twostage-classifier"
(ROUND,) = load_recipe(RECIPE).rounds
TEN_FOLD = KFold(10, shuffle=True, random_state=0)
FIGURES = {  # with the paper's, for 10-fold and for 99 against 551
    "AUC": ("auc", 0.874, 0.868),
    "sensitivity at 85% specificity": ("sensitivity_at_85", 0.712, 0.71),
    "AUC, micro-averaged": ("micro auc", "", ""),
    "sensitivity at 85%, micro-averaged": ("micro sensitivity_at_85", "", ""),
    "accuracy": ("accuracy", 0.794, 0.797),
    "healthy precision": ("precision_normal", 0.823, 0.811),
    "healthy recall": ("specificity", 0.919, 0.949),
    "healthy F1": ("f1_normal", 0.868, 0.875),
    "glaucoma precision": ("precision", 0.655, 0.696),
    "glaucoma recall": ("sensitivity", 0.437, 0.345),
    "glaucoma F1": ("f1", 0.523, 0.462),
}
EARLY = 10  # epochs, by which the held-out AUC of the recipe itself has levelled off
_COLOURS = {"augment": [*ROUND.augment, "brightness", "contrast", "saturation"]}
VARIATIONS = {
    "equal": ("half of each batch glaucomatous", {"stratified": True}),
    "wide": ("a crop of two disc diameters", {"span": 2.0}),
    "colour": ("colours varied too", _COLOURS),
    "colour-long": ("the same for all 3,000 steps", _COLOURS | {"epochs": ROUND.epochs}),
    "pretrained": (
        "ResNet-18 from ImageNet, 300 steps",
        {"backbone": "resnet18.tv_in1k", "pretrained": True, "steps_per_epoch": 30},
    ),
}


def _runs(study: Study, name: str, splitter, changes: dict) -> list[dict]:
    """Each split's held-out `rows`, the `answers` for them after the last step, and the `curve`."""
    recipe = load_recipe(RECIPE, changes | {"relabel": False})  # every disc of origa is drawn
    (plan,) = recipe.rounds
    cases = study.diagnosed("origa", None)

    @cache
    def prepared() -> TrainingRun:
        return TrainingRun(recipe, None, cases, Settings(loaders=study.loaders))

    def run(number: int, held: np.ndarray) -> dict:
        training, folder = prepared(), study.work / f"{name}-{number}.work"
        training.examples = [
            replace(e, case=replace(e.case, split="val" if row in held else "train"))
            for row, e in enumerate(training.examples)
        ]
        torch.manual_seed(number)
        model = TrainableModel.new("classify", recipe.networks["classify"])
        training.models["classify"] = model
        curve = training.fit(number, plan, folder)
        exam = ClassifyTask([training.examples[r] for r in held], model.part, plan, augment=False)
        pictures = (exam.sample(e, np.random.default_rng(0))["pixels"] for e in exam.examples)
        with torch.no_grad():
            logits = [model.network(torch.from_numpy(as_batch([p])))[0].item() for p in pictures]
        shutil.rmtree(folder)
        return {"rows": held.tolist(), "answers": softmax_answers(logits), "curve": curve}

    splits = enumerate(splitter.split(cases))
    runs = {f"{name}-{number}": partial(run, number, held) for number, (_, held) in splits}
    return list(study.results(runs).values())


def _figures(study: Study, runs: list[dict]) -> list[dict[str, float]]:
    """A precision without any verdict of its class counts as 0."""
    cases = study.diagnosed("origa", None)

    def of(run: dict) -> dict[str, float]:
        held, answers = [cases[row] for row in run["rows"]], run["answers"]
        micro = {f"micro {name}": series for name, series in _micro(held, answers).items()}
        return {name: np.nan_to_num(s[0]) for name, s in (diagnosis(held, answers) | micro).items()}

    return list(map(of, runs))


def _micro(cases: list[Case], answers: dict[str, list]) -> Series:
    """One ROC curve through both softmax outputs. It rewards knowing which class is commoner."""
    opposite = [replace(case, glaucoma=not case.glaucoma) for case in cases]
    probability = np.concatenate([answers["probability"], np.subtract(1, answers["probability"])])
    return diagnosis(cases + opposite, {"probability": probability, "referred": probability > 0.5})


def _held_out_aucs(runs: list[dict]) -> np.ndarray:
    return np.array([[epoch["val AUC"] for epoch in run["curve"]] for run in runs])


def ten_fold_table(study: Study) -> None:
    runs = _runs(study, "ten-fold", TEN_FOLD, {})
    figures = _figures(study, runs)
    print_table(
        ["10-fold", "the paper", "ours"],
        [[t, paper, with_spread([f[n] for f in figures])] for t, (n, paper, _) in FIGURES.items()],
    )
    best = with_spread(_held_out_aucs(runs).max(1))
    print(f"AUC with each fold stopped where its own held-out rows score best: {best}")
    _print_beside_default(study, runs)
    _plot_curves(runs).savefig(study.work / "twostage-curves.png", dpi=90)


def _print_beside_default(study: Study, runs: list[dict]) -> None:
    """On `test`, since the default bundle learned from the other rows."""
    cases, tests = study.diagnosed("origa", None), study.diagnosed("origa")
    order = np.argsort(np.concatenate([run["rows"] for run in runs]))
    rows = order[[case.split == "test" for case in cases]]
    ours = {
        k: np.concatenate([run["answers"][k] for run in runs])[rows] for k in runs[0]["answers"]
    }
    files = [case.entry.path for case in tests]
    (default,) = study.results({"default-origa": partial(default_answers, files)}).values()
    for label, answers in (("held-out answers", ours), ("the default bundle", default)):
        print(f"AUC on test, {label}: {with_interval(diagnosis(tests, answers)['auc'])}")


def _plot_curves(runs: list[dict]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    steps = np.arange(1, len(runs[0]["curve"]) + 1) * ROUND.steps_per_epoch
    for axes, name in zip(figure.subplots(1, 2), ("glaucoma", "AUC"), strict=True):
        for split, label, colour in (("train", "training", "C0"), ("val", "held out", "C1")):
            values = np.array([[e[f"{split} {name}"] for e in run["curve"]] for run in runs])
            axes.plot(steps, values.T, color=colour, alpha=0.2, linewidth=0.8)
            axes.plot(steps, values.mean(0), color=colour, label=f"{label}, mean of the folds")
        axes.set(xlabel="step", ylabel="loss" if name == "glaucoma" else name)
    axes.axhline(FIGURES["AUC"][1], color="grey", linestyle=":", label="the paper")
    axes.legend()
    return figure


def variations_table(study: Study) -> None:
    """The same ten folds with one thing changed, stopped before the network overfits."""
    aucs = {"the recipe": _held_out_aucs(_runs(study, "ten-fold", TEN_FOLD, {}))[:, :EARLY]}
    for name, (title, changes) in VARIATIONS.items():
        aucs[title] = _held_out_aucs(_runs(study, name, TEN_FOLD, {"epochs": EARLY} | changes))
    rows = [[title, with_spread(a[:, -1]), with_spread(a.max(1))] for title, a in aucs.items()]
    print_table(["10-fold AUC", "at the last step", "each fold at its best"], rows)


def ninety_nine_table(study: Study) -> None:
    """500 steps pass over 99 photographs as often as the recipe's 3,000 pass over nine folds."""
    drawn = ShuffleSplit(1500 if study.full else 10, train_size=99, random_state=0)
    columns = [
        _figures(study, _runs(study, name, drawn, changes | {"epochs": 5}))
        for name, changes in (("ninety-nine", {}), ("ninety-nine-plain", {"augment": []}))
    ]
    rows = [
        [title, paper, *(with_spread([f[name] for f in figures]) for figures in columns)]
        for title, (name, _, paper) in FIGURES.items()
    ]
    rows.append(["best run's AUC", "", *(f"{max(f['auc'] for f in c):.3f}" for c in columns)])
    print_table(["99 against 551", "the paper's best run", "ours", "without augmentation"], rows)

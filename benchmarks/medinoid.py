"""The Medinoid paper's experiments, with keh in place of its private photographs."""

import json
from functools import partial
from pathlib import Path

import cv2
import heatmaps
import numpy as np
from matplotlib.figure import Figure
from study import (
    Study,
    default_answers,
    diagnosis,
    print_table,
    softmax_answers,
    with_interval,
    with_spread,
)
from timing import COMMAND, process

from glaucoscope import Screener
from glaucoscope.core.geometry import Array
from glaucoscope.executors.base import Executor
from glaucoscope.io.images import read_photo
from glaucoscope.io.manifest import Case
from glaucoscope.models.bundle import Bundle
from glaucoscope.pipeline.classify import input_window
from glaucoscope.pipeline.survey import survey
from glaucoscope.training.loop import best_epoch
from glaucoscope.training.recipe import load_recipe

PAPER = {  # its accuracy and AUC on disc crops, from its table 5
    "vgg16-b": (0.86, 0.93),
    "vgg16-m": (0.91, 0.96),
    "resnet152-b": (0.87, 0.95),
    "resnet152-m": (0.96, 0.99),
    "inceptionv4-b": (0.91, 0.97),
    "inceptionv4-m": (0.94, 0.99),
}
FAMILIES = ("vgg16", "resnet152", "inceptionv4")
STAND_IN = "resnet50.tv_in1k"
STEPS, PATIENCE = 50, 6  # stops after 300 steps without gain, which is ten passes over keh
SGD_PATIENCE = 12  # at the paper's rates its gains come slower than the noise on `val`
WHOLE_FRAMES = ("origa", "odir")  # not hygd, where the disc's place in the frame betrays the class
EXTERNAL = ("drishti", "refuge")
SAMPLE = Path(__file__).parents[1] / "src/glaucoscope/assets/sample.jpg"

(_ROUND,) = load_recipe("medinoid-vgg16-b").rounds  # all six share its epoch and its monitor
_SHARES = ("accuracy", "sensitivity", "specificity", "precision", "f1")
_TINT = np.array([1.35, 0.9, 0.6])  # an ordinary fundus's red, green and blue, over its grey


def _bundle(study: Study, model: str, sources=("keh",), crop: str | None = None) -> Path:
    recipe = f"medinoid-{model}"
    changes: dict[str, object] = {"input": crop} if crop else {}
    if not study.full:
        (plan,) = load_recipe(recipe).rounds
        epochs = plan.epochs * plan.steps_per_epoch // STEPS
        patience = SGD_PATIENCE if plan.optimiser == "sgd" else PATIENCE
        changes |= {"steps_per_epoch": STEPS, "patience": patience, "epochs": epochs}
        changes |= {"backbone": STAND_IN} if "resnet" in model else {}
    return study.trained(f"{recipe}-{crop}" if crop else recipe, recipe, sources, changes)


def _answers(folder: Path, pictures) -> dict[str, list]:
    """For every picture: the paper has no gates, so none is sent for a retake."""
    bundle = Bundle.load(folder)
    part = bundle.classifier.part

    def logit(picture) -> float:
        photo = read_photo(picture)
        window = input_window(part, photo.raster.box, survey(photo.raster, bundle.surveyor).disc)
        return bundle.classifier.run([photo.cut(window, part.size)])["glaucoma"][0]

    return softmax_answers(Executor(logit).map(pictures))


def _files(cases: list[Case]) -> list[Path]:
    return [case.entry.path for case in cases]


def _without_colour(file: Path) -> Array:
    """Its brightness alone, in one tint for all. Plain grey would be strange to every network."""
    grey = cv2.cvtColor(read_photo(file).raster.pixels, cv2.COLOR_RGB2GRAY)
    return (grey[..., None] * _TINT).clip(0, 255).round().astype(np.uint8)


def _on_keh(study: Study, answer) -> dict:
    files = _files(study.diagnosed("keh"))
    return {"test": answer(files), "no colour": answer(map(_without_colour, files))}


def _keh_run(study: Study, model: str) -> dict:
    folder = _bundle(study, model)
    (curve,) = json.loads((folder / "curves.json").read_text()).values()
    size = Bundle.load(folder).classifier.part.size
    return {"size": size, "curve": curve} | _on_keh(study, partial(_answers, folder))


def _keh_runs(study: Study) -> dict[str, dict]:
    return study.results({model: partial(_keh_run, study, model) for model in PAPER})


def _kept_epoch(run: dict) -> int:
    return best_epoch(run["curve"], _ROUND)


def _val_auc(run: dict) -> float:
    return run["curve"][_kept_epoch(run)]["val AUC"]


def _steps(study: Study) -> int:
    return _ROUND.steps_per_epoch if study.full else STEPS


def _colour_alone(cases: list[Case]) -> dict[str, list]:
    """The less blue beside the red, the likelier glaucoma is in keh."""
    means = np.array([cv2.mean(read_photo(file).raster.pixels) for file in _files(cases)])
    return softmax_answers(-means[:, 2] / means[:, 0])


def keh_table(study: Study) -> None:
    runs, cases, steps = _keh_runs(study), study.diagnosed("keh"), _steps(study)
    default = study.results({"default-keh": partial(_on_keh, study, default_answers)})

    def figures(run: dict) -> list[str]:
        found = diagnosis(cases, run["test"])
        return [
            *(f"{found[name][0]:.1%}" for name in _SHARES),
            with_interval(found["auc"]),
            f"{diagnosis(cases, run['no colour'])['auc'][0]:.3f}",
        ]

    rows = [[f"`{model}`", *figures(run), PAPER[model][1]] for model, run in runs.items()]
    rows.append(["the default bundle", *figures(default["default-keh"]), ""])
    colour = with_interval(diagnosis(cases, _colour_alone(cases))["auc"])
    rows.append(["mean blue over red", *[""] * len(_SHARES), colour, "", ""])
    print_table(["", *_SHARES[:-1], "F1", "AUC", "AUC, no colour", "paper's AUC"], rows)
    print_table(
        ["", "pixels", "steps run", "step kept", "AUC on `val`"],
        [
            [
                f"`{model}`",
                run["size"],
                f"{len(run['curve']) * steps:,}",
                f"{(_kept_epoch(run) + 1) * steps:,}",
                f"{_val_auc(run):.3f}",
            ]
            for model, run in runs.items()
        ],
    )
    _print_claim(runs, cases)
    _plot_curves(runs, steps).savefig(study.work / "medinoid-curves.png", dpi=90)


def _print_claim(runs: dict[str, dict], cases: list[Case]) -> None:
    """That each -M beats its -B."""

    def gain(family: str, view: str, name: str) -> Array:
        m, b = (diagnosis(cases, runs[f"{family}-{kind}"][view])[name] for kind in "mb")
        return m - b

    columns = [("test", "auc"), ("no colour", "auc"), ("test", "accuracy")]
    gains = {f"`{f}`": np.array([gain(f, *column) for column in columns]) for f in FAMILIES}
    gains["mean"] = np.mean(list(gains.values()), 0)
    theirs = [np.subtract(PAPER[f"{f}-m"], PAPER[f"{f}-b"])[::-1] for f in FAMILIES]
    rows = [
        [label, *(with_interval(g, "+.3f") for g in ours), "{:+.2f}; {:+.2f}".format(*paper)]
        for (label, ours), paper in zip(gains.items(), [*theirs, np.mean(theirs, 0)], strict=True)
    ]
    print_table(["-M minus -B", "AUC", "AUC, no colour", "accuracy", "paper's AUC; accuracy"], rows)


def _plot_curves(runs: dict[str, dict], steps: int) -> Figure:
    figure = Figure(figsize=(12, 6), layout="constrained")
    for family, panels in zip(FAMILIES, figure.subplots(2, 3, sharey="row").T, strict=True):
        for axes, name in zip(panels, ("glaucoma", "accuracy"), strict=True):
            for kind, colour in (("b", "C0"), ("m", "C1")):
                run = runs[f"{family}-{kind}"]
                at = np.arange(1, len(run["curve"]) + 1) * steps
                for split, style in (("train", "-"), ("val", "--")):
                    values = [epoch[f"{split} {name}"] for epoch in run["curve"]]
                    axes.plot(at, values, style, color=colour, label=f"-{kind.upper()}, {split}")
                axes.plot(at[_kept_epoch(run)], values[_kept_epoch(run)], "o", color=colour)
            axes.set(xlabel="step", ylabel="loss" if name == "glaucoma" else name)
        panels[0].set_title(family)
    figure.axes[0].legend()
    return figure


def crops_table(study: Study) -> None:
    """That the disc crop beats the centre crop, for the paper's best model."""
    cases = {source: study.diagnosed(source) for source in WHOLE_FRAMES}

    def by_source(answer) -> dict:
        return {source: answer(_files(rows)) for source, rows in cases.items()}

    def run(crop: str) -> dict:
        return by_source(partial(_answers, _bundle(study, "resnet152-m", WHOLE_FRAMES, crop)))

    runs = {f"{crop}-crop": partial(run, crop) for crop in ("disc", "centre")}
    found = study.results(runs | {"default-frames": partial(by_source, default_answers)})
    aucs = {s: [diagnosis(cases[s], run[s])["auc"] for run in found.values()] for s in cases}
    rows = [
        [source, *map(with_interval, (disc, centre)), with_interval(disc - centre, "+.3f"), ours]
        for source, (disc, centre, default) in aucs.items()
        for ours in [with_interval(default)]
    ]
    print_table(["AUC", "disc crop", "centre crop", "difference", "the default bundle"], rows)


def external_table(study: Study) -> None:
    """The model with the best AUC on keh's `val`, at two other clinics."""
    runs = _keh_runs(study)
    best = max(runs, key=lambda model: _val_auc(runs[model]))

    def run(cases: list[Case]) -> dict:
        return _answers(_bundle(study, best), _files(cases))

    rows = [["the paper, on RIM-ONE", "five subsets", "0.935", "0.929", "0.929", ""]]
    for source in EXTERNAL:
        cases, tests = study.diagnosed(source, None), study.diagnosed(source)
        ours, default = study.results(
            {
                f"{best}-{source}": partial(run, cases),
                f"default-{source}": partial(default_answers, _files(tests)),
            }
        ).values()
        in_test = [case.split == "test" for case in cases]
        on_test = {name: np.compress(in_test, values) for name, values in ours.items()}
        label = f"`{best}` on {source}"
        rows += [
            [label, "five subsets", *_five_subsets(cases, ours), ""],
            [label, f"all {len(cases)}", *_verdicts(cases, ours)],
            [label, f"the {len(tests)} in `test`", *_verdicts(tests, on_test)],
            ["the default bundle", "the same", *_verdicts(tests, default)],
        ]
    print_table(["", "rows", *_SHARES[:3], "AUC"], rows)


def _verdicts(cases: list[Case], answers: dict) -> list[str]:
    found = diagnosis(cases, answers)
    return [*(f"{found[name][0]:.3f}" for name in _SHARES[:3]), with_interval(found["auc"])]


def _five_subsets(cases: list[Case], answers: dict) -> list[str]:
    """The paper's protocol: five random subsets of 14 glaucomatous and 17 normal eyes."""
    y_true = np.array([case.glaucoma for case in cases])
    right = np.array(answers["referred"]) == y_true
    draw = partial(np.random.default_rng(0).choice, replace=False)
    subsets = [(draw(right[y_true], 14), draw(right[~y_true], 17)) for _ in range(5)]
    shares = np.array([[np.concatenate(both).mean(), *map(np.mean, both)] for both in subsets])
    return [with_spread(column) for column in shares.T]


def heatmaps_table(study: Study) -> None:
    """The default's checks for the three -M models, and the paper's figures on the sample."""
    models, cases = [f"{family}-m" for family in FAMILIES], study.diagnosed("keh")[::2]

    def run(model: str) -> dict:
        return heatmaps.checks(Screener(_bundle(study, model) if model in PAPER else None), cases)

    found = study.results({f"{m}-heatmaps": partial(run, m) for m in (*models, "default")})
    rows = [[name, *(run[name] for run in found.values())] for name in found["default-heatmaps"]]
    print_table(["", *(f"`{model}`" for model in models), "the default bundle"], rows)
    draw = partial(process, *COMMAND, "heatmaps", SAMPLE, "--stretch", "--overwrite", "-o")
    draw(study.work / "medinoid-models.jpg", *(f"--model={_bundle(study, m)}" for m in models))
    draw(study.work / "medinoid-blocks.jpg", "--blocks", "--model", _bundle(study, "resnet152-m"))

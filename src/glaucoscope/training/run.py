"""A whole training run: from a recipe and cases to calibrated bundles."""

import csv
import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lightning.pytorch.utilities import rank_zero_only

from glaucoscope.batch.workers import ordered_map
from glaucoscope.bundle.config import Calibration, Config, Thresholds
from glaucoscope.bundle.folder import CONFIG, FINGERPRINTS, Bundle, write_bundle
from glaucoscope.datasets.fingerprints import dump_fingerprints, load_fingerprints
from glaucoscope.errors import UsageError
from glaucoscope.evaluation.calibration import Target
from glaucoscope.evaluation.outcomes import Outcome, screen_cases
from glaucoscope.evaluation.recalibrate import Provenance, recalibrate, seen_before
from glaucoscope.io.manifest import Case
from glaucoscope.screener import Screener
from glaucoscope.training.curves import plot_curves
from glaucoscope.training.examples import load_example
from glaucoscope.training.loop import Settings
from glaucoscope.training.partition import Holdout
from glaucoscope.training.recipe import Recipe
from glaucoscope.training.rounds import Course

PREDICTIONS = "predictions.csv"
_UNFITTED = Calibration(intercept=-2, classifier=0.7, vcdr=4, prevalence=0.5)


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    start: Bundle | None  # gives the networks that the recipe does not design
    name: str
    output: Path
    settings: Settings
    say: Callable[[str], None]

    @property
    def work(self) -> Path:
        """Holds the checkpoints until the run is complete."""
        return self.output.absolute().with_name(f"{self.output.absolute().name}.work")


def begin(run: Run, rows: Sequence[Case], holdouts: Sequence[Holdout], overwrite: bool) -> bool:
    """Prepares the work folder, and says whether it holds this very run, to be resumed."""
    facts = [(case.file, case.split, case.row.cells, _size(case)) for case in rows]
    plan = [run.recipe.model_dump(), run.settings.seed, run.settings.trainer, run.name]
    plan += [run.start and run.start.digest, [holdout.name for holdout in holdouts], facts]
    mark, marker = hashlib.sha256(json.dumps(plan).encode()).hexdigest(), run.work / "run"
    if marker.is_file() and marker.read_text() == mark:
        return True
    if run.work.exists():
        if not marker.is_file():
            raise UsageError(f"{run.work} is in the way of the checkpoints. Choose another output.")
        if not overwrite and any(run.work.rglob("*.ckpt")):
            raise UsageError(
                f"{run.work} holds an unfinished run with other data or settings. "
                "Repeat that command to resume it, or add --overwrite to discard it."
            )
        shutil.rmtree(run.work)
    run.work.mkdir(parents=True)
    marker.write_text(mark)
    return False


def train(run: Run, rows: Sequence[Case], holdouts: Sequence[Holdout]) -> None:
    """A bundle for each holdout, with its predictions, and then the one from all the `rows`."""
    scored: list[tuple[str, Outcome]] = []
    for holdout in holdouts:
        run.say(f"Training {holdout.name}.")
        folder = run.work / holdout.name / "bundle"
        if not (folder / CONFIG).exists():
            _train_one(run, holdout.learn, f"{run.name}-{holdout.name}", folder.parent, folder)
        if leading():
            scored += [(holdout.name, outcome) for outcome in _score(run, holdout, folder)]
    _train_one(run, rows, run.name, run.work, run.output)
    if not leading():
        return
    for holdout in holdouts:
        source = run.work / holdout.name / "bundle"
        shutil.copytree(source, run.output / holdout.name, dirs_exist_ok=True)
    if scored:
        _write_predictions(run.output / PREDICTIONS, scored)
    shutil.rmtree(run.work)


def _train_one(run: Run, rows: Sequence[Case], name: str, work: Path, folder: Path) -> None:
    run.say(f"Reading {len(rows):,} photographs.")
    course = Course(run.recipe, run.start, ordered_map(load_example, rows), run.settings)
    curves = {}
    for number, plan in enumerate(run.recipe.rounds, start=1):
        title = f"Round {number} of {len(run.recipe.rounds)}: {plan.network}"
        run.say(title)
        if plan.relabel:
            course.relabel()
        curves[title] = course.teach(number, plan, work)
    if not leading():
        return
    run.say("Exporting to ONNX and calibrating on val.")
    bundle = _uncalibrated(run, course, work / "uncalibrated")
    outcomes = list(screen_cases(Screener(bundle), [case for case in rows if case.split == "val"]))
    origin = f"Trained with seed {run.settings.seed} by the recipe: {run.recipe.description}."
    if run.start:
        origin += f" It started from {run.start.config.name} ({run.start.digest[:8]})."
    trained = [case for case in rows if case.split == "train"]
    provenance = Provenance(name, origin, trained, {"curves.png": plot_curves(curves)})
    aim = Target("sensitivity", run.recipe.sensitivity), None
    fit = recalibrate(bundle, outcomes, aim, provenance, folder)
    for message in (fit.rule, *fit.warnings):
        run.say(message)


def _uncalibrated(run: Run, course: Course, folder: Path) -> Bundle:
    start = run.start
    marks = load_fingerprints(start.read(FINGERPRINTS) if start else b"")
    marks["trained"] += [e.fingerprint for e in course.examples if e.case.split == "train"]
    files = {f"{name}.onnx": course.export(name) for name in course.pupils}
    fresh = start is None or "examine" in run.recipe.networks
    config = Config(
        name=run.name,
        parts={name: pupil.part for name, pupil in course.pupils.items()},
        calibration=start.config.calibration if start and not fresh else _UNFITTED,
        thresholds=Thresholds(probability=0.5, **run.recipe.thresholds),
        vcdr_margin=start.config.vcdr_margin if start and not fresh else None,
        credits=(start.config.credits if start else {}) | run.recipe.credits,
    )
    write_bundle(folder, config, files | {FINGERPRINTS: dump_fingerprints(marks)}, {})
    return Bundle.load(folder)


def _score(run: Run, holdout: Holdout, folder: Path) -> list[Outcome]:
    bundle = Bundle.load(folder)
    outcomes = list(screen_cases(Screener(bundle), holdout.score))
    if familiar := seen_before(bundle, outcomes)["trained"]:
        run.say(
            f"Warning: {familiar} photographs held out of {holdout.name} had trained the starting "
            "bundle, or have a copy among its training rows. Their scores are too good."
        )
    return outcomes


def _write_predictions(path: Path, scored: Sequence[tuple[str, Outcome]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["image", "probability", "decision", "reason_code", "model"])
        for name, outcome in scored:
            graded = "refer" if outcome.referred else "no_refer"
            decision = "retake" if outcome.probability is None else graded
            table.writerow([outcome.case.file, outcome.probability, decision, outcome.reason, name])


def _size(case: Case) -> int | None:
    return case.entry.path.stat().st_size if case.entry.path.is_file() else None


def leading() -> bool:
    """With several devices, every process trains and only the first writes."""
    return bool(rank_zero_only.rank == 0)  # type: ignore[attr-defined]

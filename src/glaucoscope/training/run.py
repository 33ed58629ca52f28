"""A whole training run: from a recipe and cases to calibrated bundles."""

import csv
import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from glaucoscope.core.errors import UsageError
from glaucoscope.evaluation.calibration import Target
from glaucoscope.evaluation.held_out import held_out_table
from glaucoscope.evaluation.outcomes import Outcome, screen_cases
from glaucoscope.evaluation.pages import render
from glaucoscope.evaluation.recalibrate import Provenance, recalibrate, seen_before
from glaucoscope.evaluation.usual_ranges import usual_ranges
from glaucoscope.io.manifest import Case
from glaucoscope.models.bundle import CARD, CONFIG, Bundle, write_bundle
from glaucoscope.screener import Screener
from glaucoscope.training.assemble import assemble
from glaucoscope.training.curves import plot_curves
from glaucoscope.training.data.partition import Holdout
from glaucoscope.training.loop import Settings, leading
from glaucoscope.training.recipe import Recipe, Source
from glaucoscope.training.rounds import TrainingRun

PREDICTIONS = "predictions.csv"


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


def train_holdout(run: Run, holdout: Holdout) -> Path:
    """Leaves its bundle in the work folder, where a later run finds it."""
    run.say(f"Training {holdout.name}.")
    folder = run.work / holdout.name / "bundle"
    if not (folder / CONFIG).exists():
        _train_one(run, holdout.learn, f"{run.name}-{holdout.name}", folder.parent, folder)
    return folder


def train(run: Run, rows: Sequence[Case], holdouts: Sequence[Holdout]) -> None:
    """A bundle for each holdout, with its predictions, and then the one from all the `rows`."""
    scored: list[tuple[str, Outcome]] = []
    for holdout in holdouts:
        folder = train_holdout(run, holdout)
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
        print(held_out_table([outcome for _, outcome in scored]))
    shutil.rmtree(run.work)


def _train_one(run: Run, rows: Sequence[Case], name: str, work: Path, folder: Path) -> None:
    run.say(f"Reading {len(rows):,} photographs.")
    training = TrainingRun(run.recipe, run.start, rows, run.settings)
    curves = {}
    for number, plan in enumerate(run.recipe.rounds, start=1):
        title = f"Round {number} of {len(run.recipe.rounds)}: {plan.network}"
        run.say(title)
        curves[title] = training.fit(number, plan, work)
    if not leading():
        return
    run.say("Exporting to ONNX" + " and calibrating on val" * run.recipe.diagnoses + ".")
    bundle = assemble(training, run.recipe, name, work / "uncalibrated")
    origin = f"Trained with seed {run.settings.seed} by the recipe: {run.recipe.description}."
    if run.start:
        origin += (
            f" What the recipe does not build came from {run.start.name} ({run.start.digest[:8]})."
        )
    trained = [case for case in rows if case.split == "train"]
    notes = {"curves.png": plot_curves(curves), "curves.json": json.dumps(curves).encode()}
    provenance = Provenance(name, origin, trained, notes)
    if not run.recipe.diagnoses:
        files = {name: bundle.read(name) for name in bundle.config.checksums}
        card = render("localiser-card.md", config=bundle.config, origin=origin, count=len(trained))
        write_bundle(folder, bundle.config, files, {CARD: card.encode(), **notes})
        return
    screener = Screener(bundle)
    outcomes = list(screen_cases(screener, [case for case in rows if case.split == "val"]))
    usual = bundle.config.usual
    if bundle.segments:
        usual = usual_ranges(screener, trained) or usual
    bundle = replace(bundle, config=bundle.config.model_copy(update={"usual": usual}))
    unseen = list(_unseen(run, training, rows, work))
    provenance = replace(provenance, unseen=unseen)
    aim = Target("sensitivity", run.recipe.sensitivity, bool(unseen)), run.recipe.prevalence
    fit = recalibrate(bundle, outcomes, aim, provenance, folder)
    for message in (fit.rule, *fit.warnings):
        run.say(message)


def _unseen(run: Run, training: TrainingRun, rows: Sequence[Case], work: Path) -> Iterator[Outcome]:
    """What the copies of a `leave_out` round say of the sources that each went without."""
    for number, (sources, examiner) in enumerate(training.held_out, start=1):
        bundle = assemble(training, run.recipe, run.name, work / f"unseen-{number}", examiner)
        cases = [
            case
            for case in rows
            if case.source in sources
            and case.glaucoma is not None
            and run.recipe.sources.get(case.source, Source()).calibrates
        ]
        yield from screen_cases(Screener(bundle), cases)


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

"""`glaucoscope train`."""

import json
import logging
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from glaucoscope.cli.common import Manifests, Overwrite, Seed, say
from glaucoscope.core.errors import UsageError, need_extra


def train(
    manifests: Manifests,
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="From `glaucoscope recipes`, or a .toml file.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The new bundle's folder.")
    ],
    model: Annotated[
        Path | None,
        typer.Option(metavar="BUNDLE", help="The bundle to fine-tune, in place of the default."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The model's name.", show_default="the folder's name")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, metavar="K", help="Also cross-validate by patient.")
    ] = None,
    leave_one_source_out: Annotated[
        bool, typer.Option("--leave-one-source-out", help="Also score each source unseen.")
    ] = False,
    only: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Train just this held-out model now, such as fold-2."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe, such as epochs=3."),
    ] = None,
    seed: Seed = 0,
    loaders: Annotated[int, typer.Option(min=0, help="Processes that prepare batches.")] = 0,
    trainer: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A Lightning Trainer option, such as devices=4."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train or fine-tune a bundle. Repeat the command to resume an interrupted run."""
    need_extra("train", "lightning", "timm", "onnxscript", "skimage")
    if folds and leave_one_source_out:
        raise UsageError("Choose either --folds or --leave-one-source-out.")
    from glaucoscope.io.manifest import read_cases
    from glaucoscope.models.bundle import Bundle, claim_bundle
    from glaucoscope.training.data import partition
    from glaucoscope.training.recipe import load_recipe

    plan, cases = load_recipe(recipe, _options("--set", changes)), read_cases(manifests)
    rows = partition.learning_rows(cases, seed, plan.diagnoses)
    partition.refuse_copies(cases)
    holdouts = list(partition.folds(rows, folds, seed)) if folds else []
    if leave_one_source_out:
        holdouts = list(partition.left_out_sources(rows, cases, seed))
    chosen = [holdout for holdout in holdouts if holdout.name == only]
    if only and not chosen:
        names = ", ".join(holdout.name for holdout in holdouts) or "none without --folds"
        raise UsageError(f"There is no held-out model {only}. This run has: {names}.")
    if model and plan.from_scratch:
        raise UsageError(f"The recipe {recipe} makes new networks, so it takes no --model.")
    start = None if plan.from_scratch else Bundle.load(model)
    claim_bundle(output, start, overwrite)

    from glaucoscope.training import run
    from glaucoscope.training.loop import Settings, leading

    quieten()

    def tell(message: str) -> None:
        if leading():
            say(message)

    settings = Settings(seed, sys.stderr.isatty(), loaders, _options("--trainer", trainer))
    job = run.Run(plan, start, name or output.absolute().name, output, settings, tell)
    if run.begin(job, rows, holdouts, overwrite):
        tell(f"Resuming from {job.work}.")
    if chosen:
        tell(f"Wrote {run.train_holdout(job, chosen[0])}. Repeat without --only to finish.")
        return
    run.train(job, rows, holdouts)
    tell(f"Wrote {output}. Use it with: glaucoscope screen --model {output} PATH")
    if holdouts:
        tell(f"Score the held-out rows with `evaluate --predictions {output / run.PREDICTIONS}`.")


def _options(flag: str, pairs: list[str] | None) -> dict[str, Any]:
    options = {}
    for key, equals, text in (pair.partition("=") for pair in pairs or ()):
        if not equals:
            raise UsageError(f"{flag} takes KEY=VALUE, not {key}.")
        try:
            options[key] = json.loads(text)
        except ValueError:
            options[key] = text
    return options


def quieten() -> None:
    """The libraries' tips and notices are about their own use, not about the user's run."""
    for library in ("lightning.pytorch", "lightning.fabric", "timm", "torch.onnx"):
        logging.getLogger(library).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"lightning|torch|copyreg")

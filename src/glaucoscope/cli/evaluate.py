"""`glaucoscope evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glaucoscope.cli import common
from glaucoscope.cli.common import Localiser, Manifests, Model, Overwrite, Seed, Workers, say, share
from glaucoscope.core.errors import UsageError, need_extra
from glaucoscope.core.risk import SCREENED_PREVALENCE

if TYPE_CHECKING:
    from glaucoscope.evaluation.metrics import Figures

_MOST_PRINTED = 12  # values of a --by column; the report has them all


def evaluate(
    manifests: Manifests,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For metrics.json and report.html."),
    ],
    split: Annotated[str | None, typer.Option(help="Only train, val or test rows.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score a table of image,probability, not a bundle."),
    ] = None,
    model: Model = None,
    localiser: Localiser = None,
    compare: Annotated[
        str | None,
        typer.Option(metavar="OTHER", help="A second bundle or predictions file, or 'default'."),
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Figures for each of its values.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Refer from this probability up.",
            show_default="the tool's own decision, or else 0.5",
        ),
    ] = None,
    prevalence: Annotated[
        float | None, share("Glaucoma's share of the patients to be screened; 0.035 by default.")
    ] = None,
    programme: common.ProgrammeFile = None,
    identify: Annotated[
        bool, typer.Option("--identify", help="Name files and patients in the gallery.")
    ] = False,
    seed: Seed = 0,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a bundle, or any tool's predictions, against labelled photographs."""
    need_extra("evaluate", "scipy", "sklearn", "matplotlib", "jinja2")
    if predictions and (model or localiser):
        raise UsageError("Choose either --predictions, or --model and --localiser.")
    from glaucoscope.evaluation import metrics
    from glaucoscope.evaluation.predictors import Predictor
    from glaucoscope.evaluation.report import html_report
    from glaucoscope.io.manifest import in_split, read_cases
    from glaucoscope.io.outputs import check_writable
    from glaucoscope.io.programme import read_programme

    rules = read_programme(programme)
    prevalence = prevalence or rules.prevalence or SCREENED_PREVALENCE
    known = read_cases(manifests)
    cases = in_split(known, split)
    groups = metrics.subgroups(cases, by or [])
    first = (
        Predictor.table(predictions)
        if predictions
        else Predictor.bundle(model, localiser, rules.refer_from)
    )
    predictors = [first, Predictor.named(compare)] if compare else [first]
    files = output / "metrics.json", output / "report.html"
    check_writable(files, [*manifests, *(predictor.path for predictor in predictors)], overwrite)

    method, tables = metrics.Method(threshold, prevalence, seed), []
    for predictor in predictors:
        outcomes = predictor.outcomes(cases, known, workers)
        judged = list(common.with_progress(outcomes, len(cases), "Scoring"))
        undecided = any(o.referred is None and o.probability is not None for o in judged)
        own = replace(method, threshold=0.5) if undecided and threshold is None else method
        tables.append(metrics.EvaluationTable(judged, own))
    unread = common.report_unread(tables[0].outcomes)
    figures = metrics.summarise(tables[0], groups) | predictors[0].describe(tables[0].outcomes)
    figures["split"] = split
    figures["comparison"] = None
    if compare:
        second = predictors[1].describe(tables[1].outcomes)
        figures["comparison"] = metrics.compare(*tables) | second
    page = html_report(figures, tables[0], predictors[0].screener, identify)
    files[0].write_text(json.dumps(figures, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    files[1].write_text(page, encoding="utf-8")
    _print_summary(figures, [predictor.name for predictor in predictors])
    say(f"Wrote {files[0]} and {files[1]}.")
    raise typer.Exit(common.SOME_ERRORS if unread else 0)


def _print_summary(figures: Figures, names: list[str]) -> None:
    from glaucoscope.evaluation.pages import with_interval
    from glaucoscope.evaluation.workload import workload_table
    from glaucoscope.render.drawing import printable

    groups = {
        value if column == "source" else f"{column} {value}": group
        for column, values in figures["by"].items()
        for value, group in values.items()
        if column == "source" or len(values) <= _MOST_PRINTED
    }
    for title, group in groups.items():
        print(f"{printable(title)}: {group['rows']:,} rows, {group['ungraded']:,} not graded")
        found = (group["graded_only"] or {}) | group["anatomy"]
        for name in ("auc", "sensitivity", "specificity", "hit_rate", "disc_dice", "cup_dice"):
            if name in found:
                print(f"  {name:<12} {with_interval(found[name])}")
    if rows := figures["per_1000_patients"]:
        print(f"\n{workload_table(rows, figures['method']['prevalence'])}")
    if other := figures["comparison"]:
        title = printable(" minus ".join(names))
        print(f"\n{title}, on the {other['n']:,} photographs that both graded:")
        for name, pair in other["figures"].items():
            print(f"  {name:<12} {with_interval(pair['difference'])}, p = {pair['p_value']:.3f}")
    for note in figures["notes"]:
        say(f"Note: {note}")
    if seen := {use: count for use, count in (figures["overlap"] or {}).items() if count}:
        uses = " and ".join(f"{count:,} {use}" for use, count in seen.items())
        say(f"Warning: of these photographs, {uses} the model. The figures are too good.")

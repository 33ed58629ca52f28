"""`glaucoscope screen`."""

import sys
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from glaucoscope.cli import common
from glaucoscope.cli.common import Model, Overwrite, Workers, counted, say
from glaucoscope.errors import UsageError

if TYPE_CHECKING:
    from glaucoscope.batch.inputs import Inputs
    from glaucoscope.report.records import Writer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


_SUFFIXES = {".txt": Format.TABLE, ".csv": Format.CSV, ".jsonl": Format.JSONL}


def screen(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Images, folders or manifests.")
    ],
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, show_default="by the output's extension, else table"),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write results here.")
    ] = None,
    overlays: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a picture of each eye here.")
    ] = None,
    workers: Workers = None,
    model: Model = None,
    overwrite: Overwrite = False,
) -> None:
    """Screen photographs: refer, don't refer or retake, with one record for each."""
    from glaucoscope.batch.inputs import gather
    from glaucoscope.cli.screening import screen_to_records
    from glaucoscope.io.outputs import claim
    from glaucoscope.report.overlays import overlay_path
    from glaucoscope.results import NO_REFER_CAVEAT
    from glaucoscope.screener import Screener

    format = format or _format_of(output)
    inputs = gather(paths)
    if not inputs.entries:
        passed = f" ({counted(inputs.clutter, 'sidecar or system file')} passed over)"
        raise UsageError(f"No photographs in {', '.join(paths)}{passed if inputs.clutter else ''}.")
    screener = Screener(model)
    outputs = [overlay_path(overlays, entry.path) for entry in inputs.entries] if overlays else []
    read = [*inputs.files, *screener.bundle.files]
    claim([output, *outputs] if output else outputs, read, overwrite)

    decisions: Counter[str | None] = Counter()
    with _open(output) as stream:
        write = _writer(format, stream, inputs, with_overlays=overlays is not None)
        records = screen_to_records(screener, inputs.entries, overlays, workers)
        for record in common.with_progress(records, len(inputs.entries), "Screening"):
            write(record)
            stream.flush()
            decisions[record["decision"]] += 1
        if decisions["no_refer"] and format is Format.TABLE:
            print(f"\n* {NO_REFER_CAVEAT}", file=stream, flush=True)
    say(_summary(decisions, inputs.clutter))
    if decisions["no_refer"] and (output or format is not Format.TABLE):
        say(f"no_refer: {NO_REFER_CAVEAT}")
    raise typer.Exit(common.SOME_ERRORS if decisions[None] else 0)


def _format_of(output: Path | None) -> Format:
    if output is None or not output.suffix:
        return Format.TABLE
    if output.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"End the output's name in {', '.join(_SUFFIXES)}, or give --format.")
    return _SUFFIXES[output.suffix.lower()]


def _open(output: Path | None) -> AbstractContextManager[TextIO]:
    if output is None:
        return nullcontext(sys.stdout)
    return output.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _writer(format: Format, stream: TextIO, inputs: "Inputs", with_overlays: bool) -> "Writer":
    from glaucoscope.report.records import csv_writer, jsonl_writer

    if format is Format.JSONL:
        return jsonl_writer(stream)
    if format is Format.CSV:
        own = [f"meta.{title}" for title in inputs.meta_columns]
        return csv_writer(stream, ["overlay", *own] if with_overlays else own)
    from rich.console import Console

    from glaucoscope.report.table import table_writer

    # On a terminal, rows go through the progress bar's console, which keeps the bar below them.
    shared = stream.isatty() and sys.stderr.isatty()
    console = common.terminal() if shared else Console(file=stream, highlight=False)
    return table_writer(console, (entry.image for entry in inputs.entries))


def _summary(decisions: Counter[str | None], clutter: int) -> str:
    counts = [f"{decisions[name]:,} {name}" for name in ("refer", "no_refer", "retake")]
    text = f"{counted(decisions.total(), 'file')}: {', '.join(counts)}, "
    text += f"{counted(decisions[None], 'error')}."
    return f"{text} Passed over {counted(clutter, 'sidecar or system file')}." if clutter else text

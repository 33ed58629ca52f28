"""The `glaucoscope` command. Each subcommand imports what it needs only when it runs."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from glaucoscope.cli import (
    calibrate,
    clinic,
    dataset,
    demo,
    evaluate,
    heatmaps,
    pacs,
    propose,
    recipes,
    screen,
    train,
)
from glaucoscope.cli.common import reporting_errors

app = typer.Typer(
    help="Screen eye fundus photographs for glaucoma. Research software, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
datasets = typer.Typer(help="Check a labelled set, or split it.", no_args_is_help=True)
nodes = typer.Typer(help="Receive from and send to a PACS.", no_args_is_help=True)
_COMMANDS: dict[typer.Typer, list[Callable[..., None]]] = {
    app: [
        demo.demo,
        screen.screen,
        propose.propose,
        heatmaps.heatmaps,
        evaluate.evaluate,
        calibrate.calibrate,
        train.train,
        recipes.recipes,
        clinic.serve,
        clinic.backup,
        clinic.restore,
    ],
    datasets: [dataset.check, dataset.split],
    nodes: [pacs.listen, pacs.send, pacs.echo],
}
for group, commands in _COMMANDS.items():
    for command in commands:
        group.command()(reporting_errors(command))
app.add_typer(datasets, name="dataset")
app.add_typer(nodes, name="pacs")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"glaucoscope {version('glaucoscope')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Typer needs a callback to hang the top-level options on."""


def main() -> None:
    # Photographs already run side by side, so threads inside the libraries would only compete.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[union-attr]
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search every package
    # Start-up and exit would otherwise spend a tenth of a short run looking for garbage.
    gc.set_threshold(100_000)
    try:
        app(prog_name="glaucoscope")
    finally:
        if "torch" not in sys.modules:  # its Triton reports whatever is not collected as a leak
            gc.freeze()

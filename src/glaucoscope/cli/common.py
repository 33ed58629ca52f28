"""Options, messages and exit statuses that the commands share."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from glaucoscope.core.errors import GlaucoscopeError, UsageError

if TYPE_CHECKING:
    from glaucoscope.evaluation.outcomes import Outcome


SOME_ERRORS, USAGE, UNFINISHED = 1, 2, 3


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


Model = Annotated[
    Path | None,
    typer.Option(metavar="BUNDLE", help="A bundle's folder, in place of the default model."),
]
Localiser = Annotated[
    str | None,
    typer.Option(metavar="BUNDLE|rules", help="Find the disc with this bundle, or by the rules."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="TITLE=FIELD",
        help="What a table's column holds, or ignore. Repeatable.",
    ),
]
ProgrammeFile = Annotated[
    Path | None,
    typer.Option(
        "--programme",
        metavar="FILE",
        envvar="GLAUCOSCOPE_PROGRAMME",
        help="The screening programme's rules, in TOML.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Workers = Annotated[
    int | None,
    typer.Option(min=1, max=1024, help="Photographs at once.", show_default="one for each core"),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Fixes every random choice.")]
Manifests = Annotated[
    list[Path],
    typer.Argument(metavar="MANIFEST...", help="Tables, or folders with glaucoma/ and normal/."),
]


def share(help: str) -> Any:
    """An option that takes a number strictly between 0 and 1."""

    def check(value: float | None) -> float | None:
        if value is not None and not 0 < value < 1:
            raise typer.BadParameter("give a share between 0 and 1, such as 0.05 for 5%")
        return value

    return typer.Option(help=help, callback=check)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def report_unread(outcomes: Iterable[Outcome]) -> bool:
    """Names the first few rows whose photograph could not be read, and says if there are any."""
    unread = [outcome for outcome in outcomes if outcome.error]
    for outcome in unread[:5]:
        say(f"{outcome.case.place}: {outcome.case.entry.image}: {outcome.error}")
    if unread:
        say(f"{counted(len(unread), 'file')} could not be read.")
    return bool(unread)


def with_progress[T](items: Iterable[T], total: int, label: str) -> Iterator[T]:
    if total < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich import get_console, progress
    from rich.console import Console

    # A table on the same terminal prints through this console too, which keeps the bar below it.
    console = get_console() if sys.stdout.isatty() else Console(stderr=True)
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, description=label)


def reporting_errors[**P](command: Callable[P, None]) -> Callable[P, None]:
    """Turns errors into one line and the documented exit status."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except typer.Exit, typer.BadParameter:
            raise
        except GlaucoscopeError as error:
            _fail(str(error), USAGE if isinstance(error, UsageError) else UNFINISHED)
        except BrokenPipeError:  # as after `| head`; Python would flush into the pipe again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(UNFINISHED) from None
        except OSError as error:
            _fail(f"The run could not finish: {error}.", UNFINISHED)
        except KeyboardInterrupt:
            _fail("Interrupted.", UNFINISHED)
        except Exception:  # Python's own status, 1, would read as a finished run
            sys.excepthook(*sys.exc_info())
            _fail("The run could not finish, through a fault in glaucoscope.", UNFINISHED)

    return run


def _fail(message: str, status: int) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(status)

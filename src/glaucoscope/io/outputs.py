"""Checks that an output can be written, and harms nothing, before the work starts."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glaucoscope.core.errors import UsageError


def check_writable(outputs: Iterable[Path], inputs: Iterable[Path | str], overwrite: bool) -> None:
    """Refuses outputs that are inputs, that exist unasked, or that cannot be written."""
    taken: dict[tuple[int, int] | None, Path] = {}
    writable = set()
    for path in outputs:
        try:
            if path.is_dir():
                raise UsageError(f"{path} is a folder. Name a file.")
            if path.is_file():
                taken[_identity(path)] = path
            elif path.parent not in writable and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=path.parent).close()
                writable.add(path.parent)
        except OSError as error:
            blocked = isinstance(error, FileExistsError)
            cause = f"{error.filename} is not a folder" if blocked else error.strerror
            raise UsageError(f"{path} cannot be written: {cause}.") from error
    for given in inputs if taken else ():
        if (identity := _identity(given)) and identity in taken:
            raise UsageError(f"{taken[identity]} is one of the inputs. Choose another output.")
    for path in taken.values():
        if not overwrite:
            raise UsageError(f"{path} exists. Choose another output, or add --overwrite.")
        if not os.access(path, os.W_OK):
            raise UsageError(f"{path} cannot be written: it is read-only.")


def check_picture(output: Path, source: Path, overwrite: bool) -> None:
    if output.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError("End the picture's name in .png or .jpg.")
    check_writable([output], [source], overwrite)


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """A hidden file to write, which becomes `path` only once it is whole."""
    aside = hidden(path, "part")
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


@contextmanager
def exclusive(output: Path | None) -> Iterator[None]:
    """Keeps a second run off the same output. The lock goes with the process, however it ends."""
    if output is None or is_special(output):
        yield
        return
    from filelock import FileLock, Timeout

    path = hidden(Path(os.path.realpath(output)), "lock")
    check_writable([output], [], overwrite=True)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Another run is writing {output}.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows refuses while it is held, and filelock removes it
                path.unlink()


def hidden(path: Path, ending: str) -> Path:
    """A working file beside `path`. Samba shares refuse names that start with `._`."""
    return path.with_name(f".glaucoscope.{path.name}.{ending}")


def is_working_file(name: str) -> bool:
    return name.startswith(".glaucoscope.")


def is_special(path: Path) -> bool:
    """Whether this is a pipe, a device or the like."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113  # never raise


def _identity(path: Path | str) -> tuple[int, int] | None:
    """Equal for every name and link of one file."""
    try:
        facts = os.stat(path)  # noqa: PTH116  # a long manifest's names are not made into paths
    except OSError, ValueError:
        return None
    return facts.st_dev, facts.st_ino

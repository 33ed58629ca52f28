"""Listing a folder's files in a fixed order."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk(folder: Path, _above: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Every file below `folder`, by name, following links.

    A folder that cannot be listed, or that links back to itself, is yielded in place of its
    files, so that reading it fails where the user sees it.
    """
    real = os.path.realpath(folder)
    try:
        with os.scandir(folder) as listing:
            children = sorted((child.name, os.path.isdir(child)) for child in listing)  # noqa: PTH112
    except OSError:
        children = None
    if children is None or real in _above:
        yield folder
        return
    for name, is_folder in children:
        if is_folder:
            yield from walk(folder / name, _above | {real})
        else:
            yield folder / name

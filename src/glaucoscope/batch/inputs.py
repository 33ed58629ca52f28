"""From the paths that a user names to the photographs to screen."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from glaucoscope.errors import NoHeaderError
from glaucoscope.io.folders import walk
from glaucoscope.io.formats import TABLE_SUFFIXES, is_clutter
from glaucoscope.io.manifest import Entry, read_entries


@dataclass
class Inputs:
    entries: list[Entry] = field(default_factory=list)
    manifests: list[Path] = field(default_factory=list)
    clutter: int = 0  # files in folders that were passed over

    @property
    def files(self) -> list[Path]:
        return self.manifests + [entry.path for entry in self.entries]

    @property
    def meta_columns(self) -> list[str]:
        return list(dict.fromkeys(title for entry in self.entries for title in entry.meta))


def gather(names: Iterable[str]) -> Inputs:
    """Each name is an image, a folder or a manifest."""
    inputs = Inputs()
    for name in names:
        path = Path(name)
        if name and os.path.isdir(name):  # noqa: PTH112  # Path.is_dir raises on a name too long
            found = list(walk(path))
            kept = [Entry(str(file), file) for file in found if not is_clutter(file)]
            inputs.entries += kept
            inputs.clutter += len(found) - len(kept)
        elif path.suffix.lower() in TABLE_SUFFIXES and (listed := _listed(path)):
            inputs.entries += listed
            inputs.manifests.append(path)
        else:
            inputs.entries.append(Entry(name, path))
    return inputs


def _listed(path: Path) -> list[Entry]:
    try:
        return read_entries(path)
    except NoHeaderError:
        if path.suffix.lower() == ".txt":
            return []  # just a text file, which gets its record like any other non-image
        raise

"""One picture file for each photograph."""

import hashlib
import os
import re
from pathlib import Path

from PIL import Image

from glaucoscope.geometry import Array


def overlay_path(folder: Path, photograph: Path) -> Path:
    """Named after the photograph and a hash of its whole path, so that no two files share one,
    even across runs and on a disk that ignores letter case."""
    mark = hashlib.sha256(os.fsencode(photograph.absolute())).hexdigest()[:12]
    stem = re.sub(r"[^\w.-]", "_", photograph.stem)[-50:].lstrip(".")
    return folder / f"{stem}-{mark}.jpg"


def save_overlay(picture: Array, path: Path) -> None:
    Image.fromarray(picture).save(path, quality=90, subsampling=0)

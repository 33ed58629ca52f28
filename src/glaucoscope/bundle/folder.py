"""A bundle on disk: read with every checksum verified, and written whole or not at all."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from glaucoscope.bundle.config import FORMAT, Config, Role, describe
from glaucoscope.bundle.runtime import Model
from glaucoscope.errors import BundleError, UsageError
from glaucoscope.io.outputs import claim

DEFAULT = Path(__file__).parents[1] / "assets" / "default"
CONFIG = "bundle.json"
CARD = "MODEL_CARD.md"
FINGERPRINTS = "fingerprints.txt"


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    config: Config
    digest: str  # covers the config, and through its checksums every other file
    models: Mapping[Role, Model]

    @classmethod
    def load(cls, folder: Path | None = None) -> "Bundle":
        folder = folder or DEFAULT
        config, digest = _read_config(folder)
        models: dict[Role, Model] = {}
        for name, part in config.parts.items():
            model = Model(part, _verified(folder, config, f"{name}.onnx"))
            models.update(dict.fromkeys(part.roles, model))
        if missing := set(get_args(Role)) - set(models):
            raise BundleError(f"The bundle {folder} has no {' or '.join(sorted(missing))}.")
        for name in config.checksums:
            if not name.endswith(".onnx"):
                _verified(folder, config, name)
        return cls(folder, config, digest, models)

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (CONFIG, CARD, *self.config.checksums)]

    def read(self, name: str) -> bytes:
        return _verified(self.folder, self.config, name)


def claim_bundle(folder: Path, origin: Bundle | None, overwrite: bool) -> None:
    """Checks, before the work, that a bundle can be written here without harming its `origin`."""
    if folder.is_dir() and any(folder.iterdir()) and not (overwrite or (folder / CONFIG).exists()):
        raise UsageError(f"{folder} is not empty. Choose another output, or add --overwrite.")
    claim([folder / CONFIG], origin.files if origin else [], overwrite)


def write_bundle(
    folder: Path, config: Config, files: Mapping[str, bytes], notes: Mapping[str, bytes]
) -> None:
    """`notes`, such as the model card, are for people and carry no checksum.

    Everything is written aside first, so that a full disk leaves an older bundle whole.
    """
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    fields = config.model_dump(mode="json") | {"checksums": checksums}
    text = json.dumps(fields | {"digest": _digest(fields)}, indent=2) + "\n"
    contents = {**files, **notes, CONFIG: text.encode()}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for name, data in contents.items():
            Path(scratch, name).write_bytes(data)
        for name in contents:
            Path(scratch, name).replace(folder / name)


def _read_config(folder: Path) -> tuple[Config, str]:
    if not (folder / CONFIG).is_file():
        raise UsageError(f"{folder} is not a bundle: it has no {CONFIG}.")
    try:
        fields = json.loads((folder / CONFIG).read_bytes())
        if fields["format"] > FORMAT:
            raise BundleError(f"The bundle {folder} needs a newer glaucoscope. Upgrade it.")
        digest = fields.pop("digest")
        if digest != _digest(fields):
            raise _damaged(folder, f"{CONFIG} does not match its checksum")
        return Config.model_validate(fields), digest
    except ValidationError as error:
        raise _damaged(folder, describe(error)) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{CONFIG} cannot be read ({error})") from error


def _verified(folder: Path, config: Config, name: str) -> bytes:
    try:
        data = (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from error
    if hashlib.sha256(data).hexdigest() != config.checksums.get(name):
        raise _damaged(folder, f"{name} does not match its checksum")
    return data


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, problem: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {problem}. Copy or install it again.")

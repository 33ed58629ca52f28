"""A bundle on disk: read with every checksum verified, and written whole or not at all."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from glaucoscope.core.errors import BundleError, UsageError
from glaucoscope.io.outputs import check_writable
from glaucoscope.models.config import FORMAT, Config, NetworkName, describe
from glaucoscope.models.runtime import Device, Model

DEFAULT = Path(__file__).parents[1] / "assets" / "default"
_GATES: tuple[NetworkName, ...] = ("survey", "examine")
RULE_LOCALISER = "rules"
CONFIG = "bundle.json"
CARD = "MODEL_CARD.md"
FINGERPRINTS = "fingerprints.txt"


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    config: Config
    name: str
    digest: str  # covers the config, through its checksums every file, and all that is borrowed
    surveyor: Model  # the gate for the frame
    examiner: Model  # the gate for the disc
    localiser: Model | None  # None: the rules
    classifier: Model

    @classmethod
    def load(
        cls, folder: Path | None = None, localiser: str | None = None, device: Device = "cpu"
    ) -> Bundle:
        """`localiser` is another bundle's folder, or "rules". A bundle without a gate or a
        localiser borrows the default's."""
        folder = folder or DEFAULT
        config, digest = _read_config(folder)
        for name in config.checksums:
            if not name.endswith(".onnx"):
                _verified(folder, config, name)
        models = {name: _model(folder, config, name, device) for name in config.parts}
        for name in _GATES:
            if name not in models:
                lender, _ = _read_config(DEFAULT)
                models[name] = _model(DEFAULT, lender, name, device)
                digest = _digest([digest, lender.checksums[f"{name}.onnx"]])
        bundle = cls(
            folder,
            config,
            config.name,
            digest,
            surveyor=models["survey"],
            examiner=models["examine"],
            localiser=models.get("detect", models["survey"]),
            classifier=models.get("classify", models["examine"]),
        )
        return bundle.with_localiser(localiser, device) if localiser else bundle

    def with_localiser(self, localiser: str, device: Device) -> Bundle:
        other = (
            None if localiser == RULE_LOCALISER else Bundle.load(named(localiser), device=device)
        )
        return replace(
            self,
            name=f"{self.name}+{other.name if other else RULE_LOCALISER}",
            digest=_digest([self.digest, other.digest if other else RULE_LOCALISER]),
            localiser=other.localiser if other else None,
        )

    @property
    def segments(self) -> bool:
        return any("segmenter" in part.roles for part in self.config.parts.values())

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in (CONFIG, CARD, *self.config.checksums)]

    def read(self, name: str) -> bytes:
        return _verified(self.folder, self.config, name)


def named(name: str) -> Path:
    return DEFAULT if name == "default" else Path(name)


def claim_bundle(folder: Path, origin: Bundle | None, overwrite: bool) -> None:
    """Checks, before the work, that a bundle can be written here without harming its `origin`."""
    if folder.is_dir() and any(folder.iterdir()) and not (overwrite or (folder / CONFIG).exists()):
        raise UsageError(f"{folder} is not empty. Choose another output, or add --overwrite.")
    check_writable([folder / CONFIG], origin.files if origin else [], overwrite)


def write_bundle(
    folder: Path, config: Config, files: Mapping[str, bytes], notes: Mapping[str, bytes]
) -> None:
    """`notes`, such as the model card, are for people and carry no checksum.

    Everything is written aside first, so that a full disk leaves an older bundle whole.
    """
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    fields = config.model_dump(mode="json") | {"format": FORMAT, "checksums": checksums}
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


def _model(folder: Path, config: Config, name: NetworkName, device: Device) -> Model:
    return Model(name, config.parts[name], _verified(folder, config, f"{name}.onnx"), device)


def _verified(folder: Path, config: Config, name: str) -> bytes:
    try:
        data = (folder / name).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from error
    if hashlib.sha256(data).hexdigest() != config.checksums.get(name):
        raise _damaged(folder, f"{name} does not match its checksum")
    return data


def _digest(fields: object) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, problem: str) -> BundleError:
    return BundleError(f"The bundle {folder} is damaged: {problem}. Copy or install it again.")

"""`bundle.json`: a bundle's parts, calibration and thresholds."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

FORMAT = 1

Role = Literal["gate", "localiser", "segmenter", "classifier"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Part(_Strict):
    """One network. Its file is `<name>.onnx`, whose initialisers are its PyTorch weights."""

    roles: list[Role]
    input: Literal["frame", "disc"]
    architecture: str
    size: int = Field(gt=0, le=2048)  # pixels on each side of the input
    span: float = Field(default=1.0, gt=0)  # disc diameters on each side of a disc input


class Calibration(_Strict):
    """Log-odds of glaucoma = intercept + classifier x the network's logit + vcdr x the ratio."""

    intercept: float
    classifier: float
    vcdr: float
    prevalence: float = Field(gt=0, lt=1)  # that the probability assumes

    def probability(self, logit: float, vcdr: float) -> float:
        log_odds = self.intercept + self.classifier * logit + self.vcdr * vcdr
        return min(max(round((1 + math.tanh(log_odds / 2)) / 2, 6), 1e-6), 1 - 1e-6)


class Thresholds(_Strict):
    probability: float = Field(ge=0, le=1)  # refer from here up
    vcdr: float = 0.7  # refer from here up, whatever the probability
    fundus: float = 0.5
    quality: float = 0.8
    eye: float = 0.6  # the confidence needed to name the eye
    smallest_disc: float = 28  # pixels across, in the file


class Config(_Strict):
    format: int = FORMAT
    name: str
    parts: dict[Annotated[str, Field(pattern=r"^\w+$")], Part]
    calibration: Calibration
    thresholds: Thresholds
    vcdr_margin: float | None = None  # half the width of the 90% interval
    credits: dict[str, str] = {}  # who made each source of training data, and on what terms
    checksums: dict[Annotated[str, Field(pattern=r"^\w+\.\w+$")], str] = {}  # SHA-256 by file


def describe(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])

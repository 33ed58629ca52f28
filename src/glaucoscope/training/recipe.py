"""Recipes: what to train, in which order and for how long. A recipe is a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from glaucoscope.core.errors import UsageError
from glaucoscope.models.config import ROLES, NetworkName, Part, Scaling, Thresholds, describe

_BUILT_IN = Path(__file__).with_name("recipes")
_CUP_HARMONICS = 10  # keeps a notch one clock hour wide

Change = Literal[
    "crop", "five_crops", "mirror", "flip", "brightness", "contrast", "saturation", "hue"
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Architecture(_Strict):
    backbone: str  # a timm name
    pretrained: bool = True
    size: int = Field(ge=64, le=1024)
    span: float = Field(default=1.8, ge=1.2, le=2.4)  # disc diameters in the disc crop
    input: Literal["disc", "centre"] = "disc"  # this and the next two are for `classify`
    scaling: Scaling = "means"
    dropout: float = Field(default=0, ge=0, lt=1)

    def part(self, name: NetworkName) -> Part:
        fields: dict[str, object] = {
            "roles": ROLES[name],
            "architecture": self.backbone,
            "size": self.size,
        }
        if name == "classify":
            fields |= self.model_dump(include={"input", "span", "scaling", "dropout"})
        elif name == "examine":
            fields |= {"input": "disc", "span": self.span, "harmonics": _CUP_HARMONICS}
        else:
            fields["input"] = "frame"
        return Part.model_validate(fields)


class Source(_Strict):
    """How one source's photographs are used."""

    weight: float = Field(default=1, gt=0)  # multiplies its share of each batch
    # Graders differ in where they draw an edge. These scale its masks to the habit that ships.
    disc: float = Field(default=1, ge=0.8, le=1.25)
    cup: float = Field(default=1, ge=0.5, le=2)
    calibrates: bool = True  # false where the labels come from the clinic and not the photograph


class Round(_Strict):
    network: NetworkName
    epochs: int = Field(ge=1)
    steps_per_epoch: int = Field(default=100, ge=1)
    batch: int = Field(default=24, ge=1)
    optimiser: Literal["adamw", "adam", "sgd", "rmsprop", "rmsprop_tf"] = "adamw"
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    learning_rate: float = Field(gt=0)
    backbone_rate: float = Field(default=1.0, ge=0)  # as a share of the learning rate
    frozen: int = Field(default=0, ge=0, le=4)  # first stages of a `survey` or `examine` backbone
    weight_decay: float = Field(default=0.02, ge=0)
    clip: float = Field(default=5, ge=0)  # the gradient's greatest norm; 0 for no limit
    patience: int | None = Field(default=None, ge=1)  # epochs without a better `monitor`
    monitor: Literal["loss", "auc"] = "loss"  # on `val`; the AUC is for `classify`
    consistency: float = Field(default=0, ge=0)  # for `examine`
    insets: float = Field(default=0, ge=0, le=0.5)  # for `survey`: samples with a small picture too
    augment: list[Change] = []  # for `classify` and `detect`
    stratified: bool | Literal["proportional"] = False  # for `classify`; true means half and half
    relabel: bool = False  # first renew the model-labelled boxes and outlines
    # The rest are for `examine`.
    resolution: int | None = Field(default=None, ge=64, multiple_of=32)  # in place of its size
    outlines_only: bool = False  # use only photographs with masks, and no diagnosis
    leave_out: list[list[str]] = []  # train a copy without each group of sources, then average

    @model_validator(mode="after")
    def _has_whole_pairs(self) -> Self:
        if self.consistency and self.batch % 2:
            raise ValueError("with consistency, the batch must be even")
        if self.network != "examine" and (self.resolution or self.outlines_only or self.leave_out):
            raise ValueError("resolution, outlines_only and leave_out are for the examine network")
        if self.monitor == "auc" and self.network != "classify":
            raise ValueError("only the classify network can monitor the AUC")
        return self


class Recipe(_Strict):
    description: str
    sensitivity: float = Field(default=0.9, gt=0, le=1)  # on `val`, at the referral threshold
    prevalence: float | None = Field(default=None, gt=0, lt=1)  # by default that of `val`
    networks: dict[NetworkName, Architecture] = {}  # the others start from an existing bundle
    thresholds: dict[str, float] = {}
    credits: dict[str, str] = {}  # by source, for the model card
    sources: dict[str, Source] = {}
    rounds: list[Round] = Field(min_length=1)

    @property
    def from_scratch(self) -> bool:
        return {"survey", "examine"} <= set(self.networks)

    @property
    def diagnoses(self) -> bool:
        """A detector alone needs no glaucoma labels, and leaves the diagnosis as it was."""
        return any(plan.network != "detect" for plan in self.rounds)

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if idle := set(self.networks) - {plan.network for plan in self.rounds}:
            raise ValueError(f"no round trains the new {idle.pop()} network")
        if odd := [
            n for n, design in self.networks.items() if design.size % 32 and n != "classify"
        ]:
            raise ValueError(f"the {odd[0]} network's size must be a multiple of 32")
        if unknown := set(self.thresholds) - (set(Thresholds.model_fields) - {"probability"}):
            raise ValueError(f"there is no threshold called {unknown.pop()}")
        return self


def built_in() -> dict[str, Recipe]:
    return {path.stem: load_recipe(str(path)) for path in sorted(_BUILT_IN.glob("*.toml"))}


def recipe_file(name: str) -> Path:
    """A built-in recipe by its name, or the user's own by its path."""
    path = Path(name) if name.lower().endswith(".toml") else _BUILT_IN / f"{name}.toml"
    if not path.is_file():
        raise UsageError(f"No recipe {name}. Give a .toml file or one of: {', '.join(built_in())}.")
    return path


def load_recipe(name: str, changes: Mapping[str, Any] | None = None) -> Recipe:
    """Each of the `changes` sets its key in every network, or in every round."""
    try:
        fields = tomllib.loads(recipe_file(name).read_text(encoding="utf-8-sig"))
        recipe = Recipe.model_validate(fields)
        for key, value in (changes or {}).items():
            if key in Architecture.model_fields and recipe.networks:
                tables = list(fields["networks"].values())
            else:
                tables = fields["rounds"] if key in Round.model_fields else [fields]
            for table in tables:
                table[key] = value
        if changes:
            listed = ", ".join(f"{key}={value}" for key, value in changes.items())
            fields["description"] += f" (changed: {listed})"
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"The recipe {name} is not valid: {describe(error)}.") from None
    except ValueError as error:
        raise UsageError(f"The recipe {name} is not valid TOML: {error}.") from None

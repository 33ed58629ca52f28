"""Recipes: what to train, in which order and for how long. A recipe is a TOML file."""

import tomllib
from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from glaucoscope.bundle.config import describe
from glaucoscope.errors import UsageError

_BUILT_IN = Path(__file__).with_name("recipes")

NetworkName = Literal["survey", "examine"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Architecture(_Strict):
    backbone: str  # a timm name
    pretrained: bool = True
    size: int = Field(ge=64, le=1024, multiple_of=32)
    span: float = Field(default=1.8, ge=1.2, le=2.4)  # disc diameters in the disc crop


class Round(_Strict):
    network: NetworkName
    epochs: int = Field(ge=1)
    steps_per_epoch: int = Field(default=100, ge=1)
    batch: int = Field(default=24, ge=2, multiple_of=2)
    learning_rate: float = Field(gt=0)
    backbone_rate: float = Field(default=1.0, ge=0)  # as a share of the learning rate
    weight_decay: float = Field(default=0.02, ge=0)
    patience: int | None = Field(default=None, ge=1)  # epochs without a better validation loss
    consistency: float = Field(default=0, ge=0)  # for the examine network
    relabel: bool = False  # first renew the model-labelled boxes and outlines


class Recipe(_Strict):
    description: str
    sensitivity: float = Field(default=0.9, gt=0, le=1)  # on `val`, at the referral threshold
    networks: dict[NetworkName, Architecture] = {}  # the others start from an existing bundle
    thresholds: dict[Literal["vcdr", "fundus", "quality", "eye", "smallest_disc"], float] = {}
    credits: dict[str, str] = {}  # by source, for the model card
    rounds: list[Round] = Field(min_length=1)

    @property
    def from_scratch(self) -> bool:
        return len(self.networks) == len(get_args(NetworkName))

    @model_validator(mode="after")
    def _trains_what_it_designs(self) -> Self:
        if idle := set(self.networks) - {plan.network for plan in self.rounds}:
            raise ValueError(f"no round trains the new {idle.pop()} network")
        return self


def built_in() -> dict[str, Recipe]:
    return {path.stem: load_recipe(str(path)) for path in sorted(_BUILT_IN.glob("*.toml"))}


def recipe_file(name: str) -> Path:
    """A built-in recipe by its name, or the user's own by its path."""
    path = Path(name) if name.lower().endswith(".toml") else _BUILT_IN / f"{name}.toml"
    if not path.is_file():
        raise UsageError(f"No recipe {name}. Give a .toml file or one of: {', '.join(built_in())}.")
    return path


def load_recipe(name: str) -> Recipe:
    path = recipe_file(name)
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise UsageError(f"The recipe {name} is not valid: {describe(error)}.") from None
    except ValueError as error:
        raise UsageError(f"The recipe {name} is not valid TOML: {error}.") from None

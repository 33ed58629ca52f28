"""What changed in one eye between two visits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

SECTORS = ("superior", "nasal", "inferior", "temporal")  # three anatomical hours each, from 11
# Disc diameters. No sector thins by more between about 97% of repeat shots, which
# benchmarks/change.py measures on `train` and `val`.
RIM_NOISE = 0.04

_NOT_ALIGNED = (
    "The vessels do not match the earlier photograph's. One of the two may be of another eye or "
    "patient, or too poor to compare."
)
_TWO_MODELS = "Two models drew the outlines, so the rim was not compared."
_TWO_CAMERAS = "Different cameras took the two, which can itself move an outline."


@dataclass(frozen=True)
class Change:
    aligned: bool
    rim: Mapping[str, float] = field(default_factory=dict)  # later minus earlier, by sector
    other_camera: bool = False

    @property
    def thinned(self) -> list[str]:
        """The sectors that lost more than repeat shots do, the worst first."""
        return sorted((s for s in self.rim if self.rim[s] < -RIM_NOISE), key=self.rim.__getitem__)

    @property
    def summary(self) -> str:
        if not (self.aligned and self.rim):
            return _TWO_MODELS if self.aligned else _NOT_ALIGNED
        losses = ", ".join(f"{sector} by {-self.rim[sector]:.2f}" for sector in self.thinned)
        noise = f"the {RIM_NOISE:.2f} disc diameters by which repeat shots can differ"
        finding = f"The rim is thinner ({losses}), beyond" if losses else "No sector thinned beyond"
        return f"{finding} {noise}." + f" {_TWO_CAMERAS}" * self.other_camera


def against_baseline[T](
    earlier: Sequence[T], compare: Callable[[T], Change | None]
) -> tuple[T, Change] | None:
    """Slow loss shows only against the first of the `earlier` photographs. Where that cannot be
    compared, as when it was misfiled, the second stands in, and then the latest."""
    found = None
    for photograph in (*earlier[:2], *earlier[2:][-1:]):
        if change := compare(photograph):
            found = photograph, change
            if change.rim:
                break
    return found

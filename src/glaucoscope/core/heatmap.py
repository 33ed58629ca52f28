"""Where in a photograph the evidence of glaucoma lies."""

from dataclasses import dataclass, replace

from glaucoscope.core.geometry import Array, Window

FULL_HEAT = 24.0  # logits in one cell. The scale is fixed, so that a healthy disc stays cool
_FAINTEST = 0.5  # of the colour scale, for a referral's peak


@dataclass(frozen=True, eq=False)
class Heatmap:
    """Each cell's evidence for glaucoma over `window`. Negative values are drawn as none."""

    values: Array
    window: Window
    full: float = FULL_HEAT  # the value that is drawn hottest

    def stretched(self) -> Heatmap:
        """With its own peak drawn hottest, which shows where it lies and not how strong it is."""
        return replace(self, full=max(float(self.values.max()), 0) or self.full)

    def for_referral(self) -> Heatmap:
        """Warm enough to be seen, since a referral must show its evidence however weak."""
        values = self.values if self.values.max() > 0 else self.values - self.values.mean()
        peak = float(values.max())
        return replace(self, values=values, full=min(self.full, peak / _FAINTEST) or self.full)

"""Learning curves as a picture."""

import io
import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

_SCORES = ("accuracy", "AUC")


def plot_curves(rounds: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    """A panel for each round: each loss and score by epoch, solid for train and dashed for val."""
    figure = Figure(figsize=(4.2 * len(rounds), 3.6), layout="constrained")
    panels = figure.subplots(1, len(rounds), squeeze=False)[0]
    for axes, (title, curve) in zip(panels, rounds.items(), strict=True):
        epochs = range(1, len(curve) + 1)
        names = [key.removeprefix("train ") for key in curve[0] if key.startswith("train ")]
        for number, name in enumerate(names):
            legend = name if name in _SCORES else f"{name} loss"
            for split, style, label in (("train", ".-", legend), ("val", ".--", None)):
                values = [epoch.get(f"{split} {name}", math.nan) for epoch in curve]
                axes.plot(epochs, values, style, color=f"C{number}", label=label, markersize=3)
        axes.set(title=title, xlabel="epoch", ylabel="solid: train, dashed: val")
        axes.set_ylim(bottom=0)
        axes.legend(fontsize=8)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return png.getvalue()

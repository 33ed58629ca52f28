"""Refer or not, and by which rule."""

from glaucoscope.bundle.config import Thresholds
from glaucoscope.results import Decision


def decide(probability: float, vcdr: float, limits: Thresholds) -> tuple[Decision, str]:
    if probability >= limits.probability:
        return "refer", "probability"
    if vcdr >= limits.vcdr:
        return "refer", "large_cup"
    return "no_refer", "below_thresholds"

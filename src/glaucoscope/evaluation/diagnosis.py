"""Figures of diagnosis. Each is a series: for the data, then for each resample."""

from dataclasses import dataclass, replace

import numpy as np

from glaucoscope.core.geometry import Array
from glaucoscope.evaluation.bootstrap import Bootstrap, ratio

SPECIFICITIES = (85, 90, 95)
CALIBRATION_BINS = 10
_MOST_LEVELS = 1000  # distinct scores in a resample; more are merged with their neighbours


@dataclass(frozen=True, eq=False)
class Predictions:
    """One element for each photograph, or for each patient."""

    patient: Array
    y_true: Array
    probability: Array
    referred: Array
    prevalence: Array  # that each probability assumes; 0 where that is not known

    def __len__(self) -> int:
        return len(self.y_true)

    def __getitem__(self, rows: Array) -> Predictions:
        return Predictions(*(values[rows] for values in vars(self).values()))

    def by_patient(self) -> Predictions:
        """A patient has the worst label, probability and decision among their photographs."""
        order = np.argsort(self.patient, kind="stable")
        starts = np.unique(self.patient[order], return_index=True)[1]
        return Predictions(*(np.maximum.reduceat(v[order], starts) for v in vars(self).values()))

    @property
    def confusion(self) -> dict[str, int]:
        counts = np.bincount(2 * self.y_true + self.referred, minlength=4).tolist()
        return dict(zip(("tn", "fp", "fn", "tp"), counts, strict=True))

    def at_own_prevalence(self) -> Predictions:
        """A probability made for a screened population is too low in a set of cases and controls,
        and is no worse for that."""
        share, stated = float(self.y_true.mean()), self.prevalence > 0
        if not (0 < share < 1 and stated.any()):
            return self
        assumed = np.where(stated, self.prevalence, share)
        found = self.probability * share / assumed
        shifted = found / (found + (1 - self.probability) * (1 - share) / (1 - assumed))
        return replace(self, probability=shifted, prevalence=np.full(len(self), share))

    def trials(self) -> dict[str, int]:
        """The number of patients behind each figure that is a share of them."""

        def among(rows: Array) -> int:
            return len(np.unique(self.patient[rows]))

        glaucoma, normal = among(self.y_true), among(~self.y_true)
        pairs = min(glaucoma, normal)  # that share no patient
        return {
            **dict.fromkeys(["auc", *(f"sensitivity_at_{n}" for n in SPECIFICITIES)], pairs),
            "accuracy": among(np.ones(len(self), bool)),
            "sensitivity": glaucoma,
            "specificity": normal,
            "precision": among(self.referred),
            "precision_normal": among(~self.referred),
        }

    @property
    def calibration_bin(self) -> Array:
        return np.asarray(
            np.minimum(self.probability * CALIBRATION_BINS, CALIBRATION_BINS - 1), int
        )


def diagnose(predictions: Predictions, prevalence: float, seed: int) -> dict[str, Array]:
    bootstrap = Bootstrap(predictions.patient, seed)
    tn, fp, fn, tp = bootstrap.totals(2 * predictions.y_true + predictions.referred, 4).T
    total = tn + fp + fn + tp
    sensitivity, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    found, false_alarms = sensitivity * prevalence, (1 - specificity) * (1 - prevalence)
    adjusted = predictions.at_own_prevalence()
    residual = adjusted.probability - adjusted.y_true
    gaps = bootstrap.totals(adjusted.calibration_bin, CALIBRATION_BINS, residual)
    return _ranking(predictions, bootstrap) | {
        "accuracy": ratio(tp + tn, total),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": ratio(tp, tp + fp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "precision_normal": ratio(tn, tn + fn),
        "f1_normal": ratio(2 * tn, 2 * tn + fp + fn),
        "brier": bootstrap.mean(residual**2),
        "calibration_error": ratio(np.abs(gaps).sum(axis=1), total),
        "ppv": ratio(found, found + false_alarms),
        "npv": ratio(specificity * (1 - prevalence), 1 - found - false_alarms),
    }


def _ranking(predictions: Predictions, bootstrap: Bootstrap) -> dict[str, Array]:
    scores, level, ties = np.unique(
        -predictions.probability, return_inverse=True, return_counts=True
    )
    exact = _along_roc(np.bincount(2 * level + predictions.y_true, minlength=2 * len(scores))[None])
    if len(scores) > _MOST_LEVELS:
        level = ((np.cumsum(ties) - ties) * _MOST_LEVELS // len(predictions))[level]
    series = _along_roc(
        bootstrap.totals(2 * level + predictions.y_true, 2 * (int(level.max()) + 1))
    )
    return {name: np.concatenate([exact[name], values[1:]]) for name, values in series.items()}


def _along_roc(counts: Array) -> dict[str, Array]:
    """`counts` alternates healthy and glaucomatous along each row, from the highest score down."""
    running = np.pad(counts.reshape(len(counts), -1, 2), ((0, 0), (1, 0), (0, 0))).cumsum(axis=1)
    fpr, tpr = (ratio(running[..., k], running[:, -1:, k]) for k in (0, 1))
    undefined = (fpr + tpr)[:, -1] * 0

    def area(limit: float) -> Array:
        width = np.diff(np.minimum(fpr, limit))
        share = np.nan_to_num(ratio(width, np.diff(fpr)))  # of a step that the limit cuts
        return np.asarray((width * (tpr[:, :-1] + np.diff(tpr) * share / 2)).sum(axis=1))

    chance, perfect = 0.1**2 / 2, 0.1
    figures = {
        "auc": area(1),
        "partial_auc": (1 + (area(0.1) - chance) / (perfect - chance)) / 2,  # McClish's scaling
    }
    for percent in SPECIFICITIES:
        allowed = fpr <= 1 - percent / 100 + 1e-9
        figures[f"sensitivity_at_{percent}"] = np.where(allowed, tpr, 0).max(axis=1) + undefined
    return figures

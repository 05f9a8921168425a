"""The ROC, precision-recall and calibration curves, and the threshold with the best F1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_CALIBRATION_BINS = 10
_ROUNDING = 1e-6  # of a float32 probability, between batches or processors


class Events(NamedTuple):
    """Yes-or-no outcomes, each with its predicted probability and its weight."""

    is_positive: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray


class Curve(NamedTuple):
    """Points to join in order."""

    x: np.ndarray
    y: np.ndarray


def roc(events: Events) -> Curve | None:
    """The true positive rate against the false positive rate. None without both classes."""
    _, tp, fp = _counts_by_threshold(events)
    if not (tp[-1] and fp[-1]):
        return None
    return Curve(np.append(0, fp / fp[-1]), np.append(0, tp / tp[-1]))


def precision_recall(events: Events) -> Curve | None:
    """Precision against recall. None without a positive."""
    _, tp, fp = _counts_by_threshold(events)
    return Curve(tp / tp[-1], tp / (tp + fp)) if tp[-1] else None


def calibration(events: Events) -> Curve:
    """The share of positives against the mean probability, in bins a tenth wide."""
    is_positive, probabilities, weights = events
    bins = np.searchsorted(np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1], probabilities)
    totals = np.bincount(bins, weights)
    sums = (np.bincount(bins, weights * each) for each in (probabilities, is_positive))
    return Curve(*(each[totals > 0] / totals[totals > 0] for each in sums))


def best_f1_threshold(events: Events) -> float | None:
    """The threshold with the best F1, in as few digits as will do. None if every F1 is 0."""
    levels, tp, fp = _counts_by_threshold(events)
    # No threshold lets a probability of 0 through, or parts two that only rounding tells apart.
    is_gap = -np.diff(levels, append=0) > _ROUNDING * levels
    f1 = np.where(is_gap, 2 * tp / (tp + fp + tp[-1]), 0)
    if not f1.any():
        return None
    best = int(np.argmax(f1))
    above, below = float(levels[best]), float(np.append(levels, 0)[best + 1])
    middle = (above + below) / 2
    # In the middle half of the gap, where rounding cannot move a row across it.
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next(each for each in rounded if abs(each - middle) <= (above - below) / 4)


def _counts_by_threshold(events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct probability, highest first, with the true and false positives down to it."""
    is_positive, probabilities, weights = (each[events.weights > 0] for each in events)
    negated, ranks = np.unique(-probabilities, return_inverse=True)
    tp, fp = (np.cumsum(np.bincount(ranks, weights * each)) for each in (is_positive, ~is_positive))
    return -negated, tp, fp

"""How yes-or-no predictions fare at every threshold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_CALIBRATION_BINS = 10
_ROUNDING = 1e-6  # of a float32 probability, between batches or processors


class Events(NamedTuple):
    """Whether each thing happened, the probability that it was given, and its weight."""

    happened: np.ndarray
    probabilities: np.ndarray
    weights: np.ndarray


class Curve(NamedTuple):
    """Points to join in order."""

    x: np.ndarray
    y: np.ndarray


def roc(events: Events) -> Curve | None:
    """The true positive rate against the false positive rate. None without both answers."""
    _, hits, misses = _cuts(events)
    if not (hits[-1] and misses[-1]):
        return None
    return Curve(np.append(0, misses / misses[-1]), np.append(0, hits / hits[-1]))


def precision_recall(events: Events) -> Curve | None:
    """Precision against recall. None if nothing happened."""
    _, hits, misses = _cuts(events)
    return Curve(hits / hits[-1], hits / (hits + misses)) if hits[-1] else None


def calibration(events: Events) -> Curve:
    """How often things happened against their mean probability, in bins a tenth wide."""
    happened, probabilities, weights = events
    bins = np.searchsorted(np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1], probabilities)
    totals = np.bincount(bins, weights)
    sums = (np.bincount(bins, weights * each) for each in (probabilities, happened))
    return Curve(*(each[totals > 0] / totals[totals > 0] for each in sums))


def best_f1_threshold(events: Events) -> float | None:
    """A short number between the two probabilities that the best F1 divides. None if all are 0."""
    levels, hits, misses = _cuts(events)
    # No threshold lets a probability of 0 through, or parts two that only rounding tells apart.
    is_gap = -np.diff(levels, append=0) > _ROUNDING * levels
    f1 = np.where(is_gap, 2 * hits / (hits + misses + hits[-1]), 0)
    if not f1.any():
        return None
    best = int(np.argmax(f1))
    above, below = float(levels[best]), float(np.append(levels, 0)[best + 1])
    middle = (above + below) / 2
    # In the middle half of the gap, where rounding cannot move a row across it.
    rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 18))
    return next(each for each in rounded if abs(each - middle) <= (above - below) / 4)


def _cuts(events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each probability, highest first, with the weight so far that did and did not happen."""
    happened, probabilities, weights = (each[events.weights > 0] for each in events)
    negated, ranks = np.unique(-probabilities, return_inverse=True)
    hits, misses = (np.cumsum(np.bincount(ranks, weights * each)) for each in (happened, ~happened))
    return -negated, hits, misses

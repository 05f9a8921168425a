"""95% intervals for a weighted mean of items that come in dependent units."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

import numpy as np

_LEVEL = 0.95
_Z = statistics.NormalDist().inv_cdf((1 + _LEVEL) / 2)


class Interval(NamedTuple):
    low: float
    high: float


def of_share(flags: np.ndarray, weights: np.ndarray, units: np.ndarray) -> Interval | None:
    """Wilson's interval, for as many independent items as would give the same variance."""
    if not weights.any():
        return None
    share, variance, count = _mean_and_variance(flags, weights, units)
    size = _effective_size(weights)
    if count < np.count_nonzero(weights):
        # With no mistake, or no hit, nothing shows how alike a unit's items are.
        whole_units = _effective_size(np.bincount(units, weights))
        size = min(size, share * (1 - share) / variance) if variance > 1e-20 else whole_units
        size *= (_Z / _student(count)) ** 2
    pull = _Z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Interval(max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0))


def of_mean(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> Interval | None:
    """For values of 0 or more, which are skewed: it is even about the mean's logarithm."""
    if not weights.any():
        return None
    mean, variance, count = _mean_and_variance(values, weights, units)
    if count < 2 or not mean > 0:
        return None
    factor = math.exp(_student(count) * math.sqrt(variance * count / (count - 1)) / mean)
    return Interval(mean / factor, mean * factor)


def _mean_and_variance(
    values: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> tuple[float, float, int]:
    """The mean, its cluster-robust variance, and the number of units that have any weight."""
    mean = float(np.average(values, weights=weights))
    pulls = np.bincount(units, weights * (values - mean)) / weights.sum()
    return mean, float(pulls @ pulls), int(np.count_nonzero(np.bincount(units, weights)))


def _effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _student(count: int) -> float:
    """The t quantile for this many units, by bisection on the angle `atan(t / sqrt(freedom))`."""
    freedom, low, high = max(count - 1, 1), 0.0, math.pi / 2
    while low < (angle := (low + high) / 2) < high:
        low, high = (angle, high) if _central_mass(angle, freedom) < _LEVEL else (low, angle)
    return math.sqrt(freedom) * math.tan(angle)


def _central_mass(angle: float, freedom: int) -> float:
    """The chance of a value between -t and t, which is a finite series in the angle's cosine."""
    powers = np.arange(freedom % 2, freedom - 1, 2)
    factors = np.cumprod(np.where(powers > 1, 1 - 1 / np.maximum(powers, 1), 1))
    series = math.sin(angle) * float(factors @ math.cos(angle) ** powers)
    return (angle + series) * 2 / math.pi if freedom % 2 else series

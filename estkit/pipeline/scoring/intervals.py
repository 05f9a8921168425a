"""95% confidence intervals for a weighted mean.

Items that are not independent, such as copies of a row or the steps of a sequence, share a number
in `units`. They are the clusters of a cluster-robust variance.
"""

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
        # At a share of 0 or 1 the variance is 0, so each unit counts as one item.
        whole_units = _effective_size(np.bincount(units, weights))
        size = min(size, share * (1 - share) / variance) if variance > 1e-20 else whole_units
        size *= (_Z / _student(count)) ** 2
    ratio = _Z**2 / size
    centre = (share + ratio / 2) / (1 + ratio)
    margin = math.sqrt(ratio * share * (1 - share) + ratio**2 / 4) / (1 + ratio)
    return Interval(max(min(centre - margin, share), 0.0), min(max(centre + margin, share), 1.0))


def of_mean(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> Interval | None:
    """Student's interval on the logarithm of the mean, for skewed values of 0 or more."""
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
    residuals = np.bincount(units, weights * (values - mean)) / weights.sum()
    return mean, float(residuals @ residuals), int(np.count_nonzero(np.bincount(units, weights)))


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

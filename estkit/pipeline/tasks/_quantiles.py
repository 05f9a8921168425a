"""A number's quantiles: its prediction plus a distance, which validation rows stretch and shift.

A model learns two distances for each row, one below its prediction and one above. They are
expectiles, whose loss has the curvature that trees need; under the pinball loss, a fit and its
refit can end far apart. Training rows show how the distances vary, but make them too short.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence

import numpy as np

_NORMAL = statistics.NormalDist()
# On a bell curve, these expectiles are its first and ninth decile, so many deviations out.
EXPECTILES, DEVIATIONS = np.array([0.0344, 0.9656]), _NORMAL.inv_cdf(0.9)

# Few rows cannot choose a stretch, so it is drawn towards this share of a bell curve's.
_USUAL_SHARE, _PRIOR_ROWS = 0.7, 10.0
_CHANGES = np.linspace(-2, 4, 61)  # from that usual stretch


def sides(levels: Sequence[float]) -> list[int]:
    """Which of the two distances each quantile follows."""
    return [int(level >= 0.5) for level in levels]


def uncalibrated(level: float) -> tuple[float, float]:
    """The stretch and the shift that suit a bell curve."""
    return abs(_NORMAL.inv_cdf(level)) / DEVIATIONS, 0.0


def calibration(
    residuals: np.ndarray, distances: np.ndarray, weights: np.ndarray, level: float
) -> tuple[float, float]:
    """The stretch of least pinball loss, with the shift that puts `level` of the rows below."""
    if not (kept := weights > 0).any():
        return uncalibrated(level)
    residuals, distances, weights = residuals[kept], distances[kept], weights[kept]
    rows = weights.sum() ** 2 / (weights @ weights)
    usual, trials = _USUAL_SHARE * uncalibrated(level)[0], []
    for change in _CHANGES:
        gaps = residuals - (usual + change) * distances
        shift = _quantile(gaps, weights, level, rows)
        errors = gaps - shift
        loss = weights @ np.maximum(level * errors, (level - 1) * errors)
        penalty = 1 + change**2 * _PRIOR_ROWS / rows
        trials.append((loss * penalty, abs(change), usual + change, shift))
    *_, stretch, shift = min(trials)
    return float(stretch), shift


def _quantile(values: np.ndarray, weights: np.ndarray, level: float, rows: float) -> float:
    """A new row falls below the k-th of n others with a chance of k / (n + 1)."""
    order = np.argsort(values)
    shares = weights[order] * (rows / weights.sum())
    chances = (np.cumsum(shares) - (shares - 1) / 2) / (rows + 1)
    return float(np.interp(level, chances, values[order]))

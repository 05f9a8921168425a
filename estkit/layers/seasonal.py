"""Least squares on a trend, a season and known inputs, solved anew for each window of a series."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_RIDGE = 0.05  # For columns of variance 1, a twentieth of an observation.
_MOST_HARMONICS = 64
# A harmonic is dropped unless its power is this many times what noise alone would give it.
_NOISE_MULTIPLE = 1.5
_MOST_CORRELATION = 0.99


class Regression(NamedTuple):
    """The first three sum to the fit, for each past and each future step.

    Attributes:
        forecast: The fit's future, with as much of the last residual as usually lasts.
        freedom: The number of values less that of the terms, as [batch, 1].
    """

    trend: tf.Tensor
    season: tf.Tensor
    effect: tf.Tensor
    forecast: tf.Tensor
    freedom: tf.Tensor


def seasonal_regression(
    values: tf.Tensor, known: tf.Tensor | None, season: int, horizon: int
) -> Regression:
    """Fits [batch, steps], a whole number of seasons, and `known` [batch, steps + horizon, width].

    NaN is a missing value. It has no variables, and only ops that ONNX has too.
    """
    steps, (values, mask) = values.shape[1], filled(values)
    ramp = np.arange(steps + horizon, dtype=np.float32) * (12**0.5 / steps)
    columns = tf.zeros_like(values[:, :1, None]) + ramp[:, None]
    if known is not None:
        columns = tf.concat([columns, standardized(known)], 2)
    width = columns.shape[2]

    # Taking out the mean of each place in the season leaves a small system, however long that is.
    table = tf.concat([columns[:, :steps], values[..., None]], 2)
    table = tf.reshape(table, [-1, steps // season, season, width + 1])
    weights = tf.reshape(mask, [-1, steps // season, season, 1])
    means = weighted_mean(table, weights)
    centred = tf.reshape((table - means) * weights, [-1, steps, width + 1])
    products = tf.transpose(centred[..., :width], [0, 2, 1]) @ centred
    slopes = _solved(products + _RIDGE * np.eye(width, width + 1, dtype=np.float32))[:, None]

    def residuals_of(rows: tf.Tensor) -> tf.Tensor:
        return rows[..., width] - tf.reduce_sum(rows[..., :width] * slopes, 2)

    residuals, profile = residuals_of(centred), residuals_of(means[:, 0])
    is_seen = tf.reduce_max(weights[..., 0], 1)
    count, seen, level = _sum(mask), _sum(is_seen), weighted_mean(profile, is_seen)
    freedom, squares = tf.maximum(count - seen - width, 0.0), _sum(residuals * residuals)
    noise = tf.math.divide_no_nan(squares * seen, freedom * count)
    profile = _denoised((profile - level) * is_seen, noise)

    parts = (
        level + slopes[..., 0] * ramp,
        tf.gather(profile, np.arange(steps + horizon) % season, axis=1),
        tf.reduce_sum((columns * slopes)[..., 1:], 2) if width > 1 else 0 * columns[..., 0],
    )
    fit, lagged = parts[0] + parts[1] + parts[2], _sum(residuals[:, 1:] * residuals[:, :-1])
    correlation = tf.clip_by_value(tf.math.divide_no_nan(lagged, squares), 0, _MOST_CORRELATION)
    last = ((values - fit[:, :steps]) * mask)[:, -1:]
    lasting = last * correlation ** np.arange(1, horizon + 1, dtype=np.float32)
    return Regression(*parts, fit[:, steps:] + lasting, freedom)


def filled(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """With 0 for NaN; and a mask, with 1 where there was a value."""
    is_missing = tf.math.is_nan(values)
    zero = tf.constant(0, values.dtype)
    return tf.where(is_missing, zero, values), tf.cast(~is_missing, values.dtype)


def weighted_mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Over the second axis, which is kept. It is 0 where nothing has any weight."""
    return tf.math.divide_no_nan(_sum(values * weights), _sum(weights))


def standardized(values: tf.Tensor) -> tf.Tensor:
    """To a mean of 0 and a variance of 1 along the second axis, with 0 for a missing value."""
    values, mask = filled(values)
    mean = weighted_mean(values, mask)
    centred = (values - mean) * mask
    # The second term keeps the rounding errors of a constant from passing for changes.
    spread = tf.sqrt(weighted_mean(centred * centred, mask)) + 1e-5 * tf.abs(mean)
    return tf.math.divide_no_nan(centred, spread)


def _sum(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, 1, keepdims=True)


def _solved(system: tf.Tensor) -> tf.Tensor:
    """Gauss-Jordan elimination of [batch, n, n + 1]. A positive definite one needs no swaps."""
    for index, unit in enumerate(np.eye(system.shape[1], dtype=np.float32)):
        row = system[:, index] / system[:, index, index, None]
        system -= (system[:, :, index] - unit)[..., None] * row[:, None]
    return system[..., -1]


def _denoised(profile: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Shrinks each harmonic of a season by the share of it that is noise, of that variance."""
    if (season := profile.shape[1]) == 1:
        return profile
    harmonics = np.arange(1, min(season // 2, _MOST_HARMONICS) + 1)
    angles = 2 * np.pi / season * np.arange(season)[:, None] * harmonics
    waves = np.array([np.cos(angles), np.sin(angles)], np.float32)
    cosines, sines = profile @ waves[0], profile @ waves[1]
    power = (cosines * cosines + sines * sines) / season
    kept = tf.nn.relu(1 - tf.math.divide_no_nan(_NOISE_MULTIPLE * noise, power))
    kept *= np.float32(np.where(2 * harmonics == season, 1, 2) / season)
    return (cosines * kept) @ waves[0].T + (sines * kept) @ waves[1].T

"""ISO 8601 dates as numbers, inside the graph."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

PARTS = ("days since 1970", "day of the year", "day of the week", "hour")
DAYS_IN_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)

_DAYS_BEFORE_MONTH = np.cumsum([0, *DAYS_IN_MONTH[:-1]]).astype(np.float64)
_EPOCH = "1970-01-01T00:00"
_EPOCH_WEEKDAY = 3  # a Thursday, counting from Monday


def parts(dates: tf.Tensor) -> tf.Tensor:
    """From YYYY-MM-DDTHH:MM:SS to `[batch, len(PARTS)]` float64 numbers; NaN for ""."""
    missing = tf.equal(dates, "")
    text = tf.where(missing, _EPOCH, dates)
    year, month, day, hour, minute = (
        tf.strings.to_number(tf.strings.substr(text, start, length), tf.float64)
        for start, length in ((0, 4), (5, 2), (8, 2), (11, 2), (14, 2))
    )
    in_common_year = tf.gather(_DAYS_BEFORE_MONTH, tf.cast(month, tf.int32) - 1) + day - 1
    last_february = year - tf.cast(month < 3, tf.float64)
    days = 365 * (year - 1970) + in_common_year + _leap_years(last_february) - _leap_years(1969)
    hours = hour + minute / 60
    numbers = tf.stack([days + hours / 24, in_common_year, (days + _EPOCH_WEEKDAY) % 7, hours], 1)
    return tf.where(missing[:, None], np.float64("nan"), numbers)


def _leap_years(through: tf.Tensor) -> tf.Tensor:
    return through // 4 - through // 100 + through // 400

"""A date's parts as numbers, by arithmetic that TensorFlow and ONNX share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.columns.base import IGNORED_ZONE
from estkit.formats import zones

DAYS_IN_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)

_DAY = 24 * 60
# Years are counted from March here, which puts the leap day last.
_DAYS_FROM_MARCH = np.roll(np.cumsum([0, *DAYS_IN_MONTH[2:], 31]), 2).astype(np.int64)
_EPOCH = -int(np.datetime64("0000-03-01").astype(int))
_EPOCH_WEEKDAY = 3  # a Thursday, counting from Monday


class Fields(NamedTuple):
    """Dates as they were written, in int64 vectors. `offset` is in minutes, if `is_zoned`."""

    year: tf.Tensor
    month: tf.Tensor
    day: tf.Tensor
    hour: tf.Tensor
    minute: tf.Tensor
    offset: tf.Tensor
    is_zoned: tf.Tensor
    is_missing: tf.Tensor


def parts(dates: tf.Tensor, time_zone: str | None = None) -> tf.Tensor:
    """From what `to_dates` gives to `[batch, 4]` float64 numbers; NaN for ""."""
    missing = tf.equal(dates, "")
    text = tf.where(missing, "1970-01-01T00:00", dates)

    def number(text: tf.Tensor, start: int, length: int) -> tf.Tensor:
        return tf.strings.to_number(tf.strings.substr(text, start, length), tf.int64)

    is_zoned = tf.strings.regex_full_match(text, r".*[+-]\d\d:\d\d")
    zone = tf.where(is_zoned, tf.strings.substr(text, -6, 6), "+00:00")
    size = 60 * number(zone, 1, 2) + number(zone, 4, 2)
    offset = tf.where(tf.equal(tf.strings.substr(zone, 0, 1), "-"), -size, size)
    places = (0, 4), (5, 2), (8, 2), (11, 2), (14, 2)
    year, month, day, hour, minute = (number(text, *place) for place in places)
    return parts_of(Fields(year, month, day, hour, minute, offset, is_zoned, missing), time_zone)


def parts_of(date: Fields, time_zone: str | None) -> tf.Tensor:
    """On the zone's clock. A date with no offset is on that clock already."""
    year = date.year - tf.cast(date.month < 3, tf.int64)
    days = _days_before(year) + tf.gather(_DAYS_FROM_MARCH, date.month - 1) + date.day - 1
    minutes = (days - _EPOCH) * _DAY + date.hour * 60 + date.minute
    if time_zone != IGNORED_ZONE:
        utc = minutes - date.offset
        minutes = tf.where(date.is_zoned, utc + _offsets(time_zone or "UTC", utc), minutes)
    days = minutes // _DAY
    days, of_year, of_week, hour, minute = (
        tf.cast(each, tf.float64)
        for each in (
            *(days, _day_of_year(days + _EPOCH), (days + _EPOCH_WEEKDAY) % 7),
            *(minutes % _DAY // 60, minutes % 60),
        )
    )
    hours = hour + minute / 60
    found = tf.stack([days + hours / 24, of_year, of_week, hours], 1)
    return tf.where(date.is_missing[:, None], np.float64("nan"), found)


def days_in_month(year: tf.Tensor, month: tf.Tensor) -> tf.Tensor:
    """0 for a month that there is not."""
    usual = tf.gather(np.array([0, *DAYS_IN_MONTH, 0], np.int64), tf.minimum(month, 13))
    leap_days = _days_before(year) - _days_before(year - 1) - 365
    return usual + leap_days * tf.cast(tf.equal(month, 2), tf.int64)


def _offsets(time_zone: str, utc: tf.Tensor) -> tf.Tensor:
    starts, offsets = zones.changes(time_zone)
    if not len(starts):
        return tf.constant(offsets[0])
    return tf.gather(offsets, tf.searchsorted(starts[None], utc[None], side="right")[0])


def _days_before(year: tf.Tensor) -> tf.Tensor:
    return 365 * year + year // 4 - year // 100 + year // 400


def _day_of_year(days: tf.Tensor) -> tf.Tensor:
    """From 0 on 1 January, as in a year without a leap day: that shares the number of 1 March."""
    year = (days + 2) * 400 // (365 * 400 + 97)  # Right, or one too high.
    year -= tf.cast(_days_before(year) > days, tf.int64)
    return (days - _days_before(year) + sum(DAYS_IN_MONTH[:2])) % 365

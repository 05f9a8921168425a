"""ISO 8601 dates as the numbers that `encoding.dates.parts` gives."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit.data import MISSING_MARKERS
from estkit.layers.tables import lookup
from estkit.pipeline.encoding.dates import DAYS_IN_MONTH
from estkit.pipeline.onnx_graph import strings
from estkit.runtime.checks import checked

_ISO = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]([01]\d|2[0-3])(:[0-5]\d){1,2})?"
# The calendar repeats itself, weekdays and all, after this many years.
_CYCLE = 400
_MONTHS = np.datetime64("0000-01") + np.arange(12 * _CYCLE + 1)
_FIRST_DAYS = _MONTHS.astype("datetime64[D]").astype(np.int32)  # Since 1970.
_A_MONDAY = int(np.datetime64("1970-01-05").astype(int))


def parts(texts: tf.Tensor, column: str) -> list[tf.Tensor]:
    """A float64 vector for each of `dates.PARTS`, with NaN for a missing date."""
    problem = f"A value of {column!r} is not a date in ISO 8601. Write it as 2024-01-31 14:30:00."
    texts = strings.stripped(texts)
    missing = lookup(list(MISSING_MARKERS))(texts) >= 0
    texts = tf.where(missing, "1970-01-01", texts)
    texts = checked(texts, tf.reduce_all(strings.matches(texts, _ISO)), problem)

    before, after = strings.cut(texts, "T")
    date, time = strings.cut(before, " ")
    year, month, day = _numbers(date, "-", 3)
    hour, minute = _numbers(time + after, ":", 2)
    index = year % _CYCLE * 12 + month - 1
    day = checked(day, tf.reduce_all(day <= tf.gather(np.diff(_FIRST_DAYS), index)), problem)

    cycle_days = int(_FIRST_DAYS[-1] - _FIRST_DAYS[0])
    days = tf.gather(_FIRST_DAYS, index) + year // _CYCLE * cycle_days + day - 1
    of_year = tf.gather(np.cumsum([0, *DAYS_IN_MONTH], dtype=np.int32), month - 1) + day - 1
    days, of_year, of_week, hour, minute = (
        tf.cast(each, tf.float64) for each in (days, of_year, (days - _A_MONDAY) % 7, hour, minute)
    )
    hours = hour + minute / 60
    found = days + hours / 24, of_year, of_week, hours
    return [tf.where(missing, np.float64("nan"), part) for part in found]


def _numbers(texts: tf.Tensor, mark: str, count: int) -> list[tf.Tensor]:
    """The first `count` fields. One that is absent is 0."""
    found = []
    for _ in range(count):
        field, texts = strings.cut(texts, mark)
        found.append(tf.strings.to_number("0" + field, tf.int32))
    return found

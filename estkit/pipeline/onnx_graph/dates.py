"""ISO 8601 dates as the numbers that `encoding.dates.parts` gives."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit.data import MISSING_MARKERS
from estkit.layers.tables import lookup
from estkit.pipeline.encoding.dates import Fields, calendar, days_in_month
from estkit.pipeline.onnx_graph import strings
from estkit.runtime.checks import checked

_TIME = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r"(Z|[+-](0\d|1[0-8])(:[0-5]\d)?)"
_ISO = rf"\d{{4}}-\d\d-(0[1-9]|[1-3]\d)({_TIME}{_ZONE}?)?"


def parts(texts: tf.Tensor, column: str, time_zone: str | None = None) -> list[tf.Tensor]:
    """A float64 vector for each of `dates.PARTS`, with NaN for a missing date."""
    problem = f"A value of {column!r} is not a date in ISO 8601. Write it as 2024-01-31 14:30:00."
    texts = strings.stripped(texts)
    missing = lookup(list(MISSING_MARKERS))(texts) >= 0
    texts = tf.where(missing, "1970-01-01", texts)
    texts = checked(texts, tf.reduce_all(strings.matches(texts, _ISO)), problem)

    before, after = strings.cut(texts, "T")
    date, time = strings.cut(before, " ")
    time, east = strings.cut(strings.cut(time + after, "Z")[0], "+")
    time, west = strings.cut(time, "-")
    year, month, day = _numbers(date, "-", 3)
    day = checked(day, tf.reduce_all(day <= days_in_month(year, month)), problem)
    hour, minute = _numbers(time, ":", 2)
    hours, minutes = _numbers(east + west, ":", 2)
    offset = tf.where(tf.equal(west, ""), 60 * hours + minutes, -60 * hours - minutes)
    is_zoned = strings.matches(texts, f".*{_TIME}{_ZONE}")
    found = calendar(Fields(year, month, day, hour, minute, offset, is_zoned), time_zone)
    return [tf.where(missing, np.float64("nan"), part) for part in found]


def _numbers(texts: tf.Tensor, mark: str, count: int) -> list[tf.Tensor]:
    """The first `count` fields. One that is absent is 0."""
    found = []
    for _ in range(count):
        field, texts = strings.cut(texts, mark)
        found.append(tf.strings.to_number("0" + field, tf.int64))
    return found

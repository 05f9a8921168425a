"""The dates of a series in a graph: read as minutes, and written as ISO 8601."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from estkit.columns import graph
from estkit.columns.date import graph as dates
from estkit.columns.series.steps import DAY, Step, first_day, month_of
from estkit.formats import zones

_WITH_SECONDS = r".*[T ]\d\d:\d\d:(?:[1-9]|0[1-9]|00\.0*[1-9]).*"


def on_minutes(block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """Refuses dates in ISO 8601 that have seconds."""
    is_finer = tf.strings.regex_full_match(block, _WITH_SECONDS)
    return graph.check_cells(block, is_finer, names, "is not on a whole minute.")


def of_lists(texts: tf.RaggedTensor, time_zone: str | None) -> tf.RaggedTensor:
    return texts.with_values(_minutes(dates.fields_of(texts.values), time_zone))


def read_onnx(block: tf.Tensor, names: Sequence[str], time_zone: str | None) -> tf.Tensor:
    (fields,) = dates.onnx_fields(on_minutes(tf.reshape(block, [-1, 1]), names), names)
    return tf.reshape(_minutes(fields, time_zone), [tf.shape(block)[0], tf.shape(block)[2], 2])


def _minutes(date: dates.DateFields, time_zone: str | None) -> tf.Tensor:
    """[dates, (instant, clock)] in float64, with NaN for a missing date."""
    written = first_day(12 * date.year + date.month - 1) + date.day - 1
    written = written * DAY + date.hour * 60 + date.minute
    starts, offsets = zones.changes(time_zone or "UTC")
    usual = _at(written, starts + offsets[:-1], offsets)  # Of a time shown twice, the first.
    instant = written - tf.where(date.is_zoned, date.offset, usual)
    clock = tf.where(date.is_zoned, instant + _at(instant, starts, offsets), written)
    both = tf.cast(tf.stack([instant, clock], 1), tf.float64)
    return tf.where(date.is_missing[:, None], np.float64(np.nan), both)


def on_the_clock(times: tf.Tensor, step: Step, time_zone: str | None) -> tf.Tensor:
    """From a vector of the minutes that the step counts in."""
    is_instant = time_zone and step.unit == "minute"
    return times + _at(times, *zones.changes(str(time_zone))) if is_instant else times


def written(times: tf.Tensor, step: Step, time_zone: str | None) -> tf.Tensor:
    """A day's or a month's midnight is a bare date. Steps of minutes have any zone's offset."""
    clock = on_the_clock(times, step, time_zone)
    days, minute = clock // DAY, clock % DAY
    months = month_of(days)

    def digits(number: tf.Tensor) -> tf.Tensor:
        return tf.gather([f"{each:02}" for each in range(100)], number % 100)

    date = digits(months // 1200) + digits(months // 12) + "-" + digits(months % 12 + 1)
    date += "-" + digits(days - first_day(months) + 1)
    whole = date + "T" + digits(minute // 60) + ":" + digits(minute % 60) + ":00"
    if step.unit != "minute":
        return tf.where(minute > 0, whole, date)
    if not time_zone:
        return whole
    starts, offsets = zones.changes(time_zone)
    return whole + _at(times, starts, np.array([*map(zones.name_of, offsets)], object))


def _at(times: tf.Tensor, starts: np.ndarray, values: np.ndarray) -> tf.Tensor:
    """For each time, the value that holds from the last of `starts` before it."""
    if not len(starts):
        return tf.constant(values[0])
    return tf.gather(values, tf.searchsorted(starts[None], times[None], side="right")[0])

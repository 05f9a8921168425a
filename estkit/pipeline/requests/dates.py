"""`estkit.data.values.dates` in TensorFlow ops: any of its forms in, ISO 8601 out."""

from __future__ import annotations

import re
from collections.abc import Sequence

import tensorflow as tf

from estkit.data import Column
from estkit.data.values import dates
from estkit.layers.tables import lookup
from estkit.pipeline.encoding.dates import DAYS_IN_MONTH
from estkit.pipeline.requests.refusals import refusing

_FIELDS = ("year", "month", "name", "day", "hour", "minute", "second", "half")


def read_dates(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    """Spelled text, for columns that share their order and century. A missing date is ""."""
    order, first_year = columns[0].date_order, columns[0].first_year or dates.FIRST_YEAR
    missing = tf.equal(block, "") | tf.strings.regex_full_match(block, dates.NO_DATE)
    text = tf.strings.lower(block)
    found = _parse(text, order or "dmy", first_year)
    if order != "ymd":
        # A value that is a date in only one order needs no stored one.
        other = _parse(text, "dmy" if order == "mdy" else "mdy", first_year)
        found = tf.where(tf.equal(found, ""), other, found)
        if order is None:
            problem = "could have the day or the month first. Write it as 2024-01-31."
            differ = tf.not_equal(other, "") & tf.not_equal(other, found)
            found = refusing(found, differ, columns, problem, shown=block)
    problem = "is not a date. Write it as 2024-01-31 or 2024-01-31 14:30:00, or leave it empty."
    return refusing(found, tf.equal(found, "") & ~missing, columns, problem, shown=block)


def _parse(text: tf.Tensor, order: str, first_year: int) -> tf.Tensor:
    """YYYY-MM-DDTHH:MM:SS, or "" for what is not a date in this order."""
    listed = text
    for form in dates.forms(order):
        groups = re.compile(form).groupindex
        rewrite = "|".join(f"\\{groups[name]}" if name in groups else "" for name in _FIELDS)
        listed = tf.strings.regex_replace(listed, form, rewrite)
    listed = tf.where(tf.equal(listed, text), "|" * (len(_FIELDS) - 1), listed)
    flat = tf.raw_ops.StringSplitV2(input=tf.reshape(listed, [-1]), sep="|").values
    field = dict(
        zip(_FIELDS, tf.unstack(tf.reshape(flat, [-1, len(_FIELDS)]), axis=1), strict=True)
    )

    year, month, day, hour, minute, second = (
        tf.strings.to_number("0" + field[name], tf.int32)
        for name in ("year", "month", "day", "hour", "minute", "second")
    )
    month += lookup(list(dates.MONTHS))(field["name"]) + 1
    is_short = tf.equal(tf.strings.length(field["year"]), 2)
    year = tf.where(is_short, first_year + (year - first_year) % 100, year)
    afternoon = tf.where(tf.equal(field["half"], "pm"), 12, 0)
    hour = tf.where(tf.not_equal(field["half"], "") & (hour <= 12), hour % 12 + afternoon, hour)

    is_leap = tf.equal(year % 4, 0) & (tf.not_equal(year % 100, 0) | tf.equal(year % 400, 0))
    days = tf.gather([0, *DAYS_IN_MONTH], tf.where(month <= 12, month, 0))
    days += tf.cast(is_leap & tf.equal(month, 2), tf.int32)
    valid = (day >= 1) & (day <= days) & (hour < 24) & (minute < 60) & (second < 60)
    iso = tf.as_string(year, width=4, fill="0")
    for mark, number in zip("--T::", (month, day, hour, minute, second), strict=True):
        iso = tf.strings.join([iso, tf.as_string(number, width=2, fill="0")], mark)
    return tf.reshape(tf.where(valid, iso, ""), tf.shape(text))

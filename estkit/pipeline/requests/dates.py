"""`estkit.data.values.dates` in TensorFlow ops: any of its forms in, ISO 8601 out."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import tensorflow as tf

from estkit.data import Column
from estkit.data.values import dates, zones
from estkit.layers.tables import lookup
from estkit.pipeline.encoding.dates import days_in_month
from estkit.pipeline.requests.refusals import refusing

_FIELDS = ("year", "month", "name", "day", "hour", "minute", "second", "half")


def read_dates(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    """Spelled text, for columns that are read alike. A missing date is "". Fractions are lost."""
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
    found = refusing(found, tf.equal(found, "") & ~missing, columns, problem, shown=block)
    if columns[0].time_zone == zones.IGNORED:
        return found
    offsets, is_unknown = _offsets(text)
    if columns[0].time_zone:
        found = refusing(found, is_unknown, columns, dates.UNKNOWN_ZONE, shown=block)
    return tf.where(missing, "", found + offsets)


def _offsets(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Such as +01:00, or "" for a date with no known zone; and which have an unknown one."""
    field = _fields(text, [dates.ENDING], ("sign", "hours", "minutes", *dates.ZONE_NAMES))
    hours, minutes = (_number(field[name]) for name in ("hours", "minutes"))
    written = field["sign"] + _digits(hours, 2) + ":" + _digits(minutes, 2)
    written = tf.where((hours <= zones.MAX_HOURS) & (minutes < 60), written, "")
    name = functools.reduce(
        lambda first, other: tf.where(tf.equal(first, ""), other, first),
        (field[each] for each in dates.ZONE_NAMES),
    )
    known = ["", *map(zones.name_of, zones.ABBREVIATIONS.values())]
    named = tf.gather(known, lookup(list(zones.ABBREVIATIONS))(name) + 1)
    offsets = tf.where(tf.equal(field["sign"], ""), named, written)
    return offsets, tf.equal(offsets, "") & tf.not_equal(field["sign"] + name, "")


def _parse(text: tf.Tensor, order: str, first_year: int) -> tf.Tensor:
    """YYYY-MM-DDTHH:MM:SS, or "" for what is not a date in this order."""
    field = _fields(text, dates.forms(order), _FIELDS)
    year, month, day, hour, minute, second = (
        _number(field[name]) for name in ("year", "month", "day", "hour", "minute", "second")
    )
    month += tf.cast(lookup(list(dates.MONTHS))(field["name"]) + 1, tf.int64)
    is_short = tf.equal(tf.strings.length(field["year"]), 2)
    year = tf.where(is_short, first_year + (year - first_year) % 100, year)
    afternoon = 12 * tf.cast(tf.equal(field["half"], "pm"), tf.int64)
    hour = tf.where(tf.not_equal(field["half"], "") & (hour <= 12), hour % 12 + afternoon, hour)

    valid = (day >= 1) & (day <= days_in_month(year, month))
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    iso = _digits(year, 4)
    for mark, number in zip("--T::", (month, day, hour, minute, second), strict=True):
        iso += mark + _digits(number, 2)
    return tf.where(valid, iso, "")


def _fields(text: tf.Tensor, forms: Sequence[str], names: Sequence[str]) -> dict[str, tf.Tensor]:
    """The named groups of the form that each text fits, or "" for all if it fits none."""
    listed = text
    for form in forms:
        groups = re.compile(form).groupindex
        rewrite = "|".join(f"\\{groups[name]}" if name in groups else "" for name in names)
        listed = tf.strings.regex_replace(listed, form, rewrite, replace_global=False)
    fits = tf.strings.regex_full_match(text, "|".join(re.sub(r"\?P<\w+>", "?:", f) for f in forms))
    listed = tf.where(fits, listed, "|" * (len(names) - 1))
    flat = tf.raw_ops.StringSplitV2(input=tf.reshape(listed, [-1]), sep="|").values
    fields = tf.unstack(tf.reshape(flat, [-1, len(names)]), axis=1)
    return {name: tf.reshape(f, tf.shape(text)) for name, f in zip(names, fields, strict=True)}


def _number(digits: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_number("0" + digits, tf.int64)


def _digits(number: tf.Tensor, width: int) -> tf.Tensor:
    return tf.as_string(number, width=width, fill="0")

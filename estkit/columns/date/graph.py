"""Dates in TensorFlow's ops and in ONNX's: their spellings, and their parts as numbers."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.columns import graph, normalization, onnx_ops, strings
from estkit.columns.base import IGNORED_ZONE, Column
from estkit.columns.date import spellings
from estkit.formats import zones
from estkit.layers.tables import lookup

_FIELDS = ("year", "month", "name", "quarter", "day", "hour", "minute", "second", "half")
_TIME = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r"(Z|[+-](0\d|1[0-8])(:[0-5]\d)?)"
_ISO = rf"\d{{4}}-\d\d-(0[1-9]|[1-3]\d)({_TIME}{_ZONE}?)?"

DAYS_IN_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)

_DAY = 24 * 60
# Years are counted from March here, which puts the leap day last.
_DAYS_FROM_MARCH = np.roll(np.cumsum([0, *DAYS_IN_MONTH[2:], 31]), 2).astype(np.int64)
_EPOCH = -int(np.datetime64("0000-03-01").astype(int))
_EPOCH_WEEKDAY = 3  # a Thursday, counting from Monday


def read_request(column: Column, block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """From any of the forms to ISO 8601, less the fractions of a second."""
    order, first_year = column.date_order, column.first_year or spellings.FIRST_YEAR
    text = normalization.narrow(block)
    missing = tf.equal(text, "") | tf.strings.regex_full_match(text, spellings.NO_DATE)
    text = tf.strings.lower(text)
    found = _parse(text, order or "dmy", first_year)
    if order != "ymd":
        # A value that is a date in only one order needs no stored one.
        other = _parse(text, "dmy" if order == "mdy" else "mdy", first_year)
        found = tf.where(tf.equal(found, ""), other, found)
        if order is None:
            problem = "could have the day or the month first. Write it as 2024-01-31."
            differ = tf.not_equal(other, "") & tf.not_equal(other, found)
            found = graph.check_cells(found, differ, names, problem, shown=block)
    problem = "is not a date. Write it as 2024-01-31 or 2024-01-31 14:30:00, or leave it empty."
    found = graph.check_cells(found, tf.equal(found, "") & ~missing, names, problem, shown=block)
    if column.time_zone == IGNORED_ZONE:
        return found
    offsets, is_unknown = _offsets(text)
    if column.time_zone:
        found = graph.check_cells(found, is_unknown, names, spellings.UNKNOWN_ZONE, shown=block)
    return tf.where(missing, "", found + offsets)


def read_onnx(column: Column, block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
    """Each column's parts."""
    return [parts_of(each, column.time_zone) for each in onnx_fields(block, names)]


def onnx_fields(block: tf.Tensor, names: Sequence[str]) -> list[DateFields]:
    """Each column's. ONNX cannot rewrite a string, so it takes ISO 8601 alone."""
    problem = "is not a date in ISO 8601. Write it as 2024-01-31 14:30:00."
    text = onnx_ops.strip(block)
    missing = lookup(list(strings.MISSING_MARKERS))(text) >= 0
    text = tf.where(missing, "1970-01-01", text)
    text = graph.check_cells(text, ~tf.strings.regex_full_match(text, _ISO), names, problem)

    before, after = onnx_ops.cut(text, "T")
    date, time = onnx_ops.cut(before, " ")
    time, east = onnx_ops.cut(onnx_ops.cut(time + after, "Z")[0], "+")
    time, west = onnx_ops.cut(time, "-")
    year, month, day = _split_numbers(date, "-", 3)
    day = graph.check_cells(day, day > days_in_month(year, month), names, problem)
    hour, minute = _split_numbers(time, ":", 2)
    hours, minutes = _split_numbers(east + west, ":", 2)
    offset = tf.where(tf.equal(west, ""), 60 * hours + minutes, -60 * hours - minutes)
    is_zoned = tf.strings.regex_full_match(text, f".*{_TIME}{_ZONE}")
    fields = map(graph.unstack, (year, month, day, hour, minute, offset, is_zoned, missing))
    return [DateFields(*each) for each in zip(*fields, strict=True)]


def _split_numbers(text: tf.Tensor, mark: str, count: int) -> list[tf.Tensor]:
    """The first `count` fields. One that is absent is 0."""
    found = []
    for _ in range(count):
        field, text = onnx_ops.cut(text, mark)
        found.append(_number(field))
    return found


def _offsets(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Such as +01:00, or "" for a date with no known zone; and which have an unknown one."""
    field = _fields(text, [spellings.ENDING], ("sign", "hours", "minutes", *spellings.ZONE_NAMES))
    hours, minutes = (_number(field[name]) for name in ("hours", "minutes"))
    written = field["sign"] + _digits(hours, 2) + ":" + _digits(minutes, 2)
    written = tf.where((hours <= spellings.MAX_OFFSET_HOURS) & (minutes < 60), written, "")
    name = functools.reduce(
        lambda first, other: tf.where(tf.equal(first, ""), other, first),
        (field[each] for each in spellings.ZONE_NAMES),
    )
    known = ["", *map(zones.name_of, spellings.ZONE_OFFSETS.values())]
    named = tf.gather(known, lookup(list(spellings.ZONE_OFFSETS))(name) + 1)
    offsets = tf.where(tf.equal(field["sign"], ""), named, written)
    return offsets, tf.equal(offsets, "") & tf.not_equal(field["sign"] + name, "")


def _parse(text: tf.Tensor, order: str, first_year: int) -> tf.Tensor:
    """YYYY-MM-DDTHH:MM:SS, or "" for what is not a date in this order."""
    field = _fields(text, spellings.forms(order), _FIELDS)
    year, month, day, hour, minute, second = (
        _number(field[name]) for name in ("year", "month", "day", "hour", "minute", "second")
    )
    month += tf.cast(lookup(list(spellings.MONTHS))(field["name"]) + 1, tf.int64)
    month += tf.maximum(3 * _number(field["quarter"]) - 2, 0)
    day += tf.cast(tf.equal(field["day"], ""), tf.int64)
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


class DateFields(NamedTuple):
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
    return parts_of(fields_of(dates), time_zone)


def fields_of(dates: tf.Tensor) -> DateFields:
    """From a vector of what `to_dates` gives."""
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
    return DateFields(year, month, day, hour, minute, offset, is_zoned, missing)


def parts_of(date: DateFields, time_zone: str | None) -> tf.Tensor:
    """On the zone's clock. A date with no offset is on that clock already."""
    year = date.year - tf.cast(date.month < 3, tf.int64)
    days = _days_before(year) + tf.gather(_DAYS_FROM_MARCH, date.month - 1) + date.day - 1
    minutes = (days - _EPOCH) * _DAY + date.hour * 60 + date.minute
    if time_zone != IGNORED_ZONE:
        utc = minutes - date.offset
        minutes = tf.where(date.is_zoned, utc + _zone_offsets(time_zone or "UTC", utc), minutes)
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


def _zone_offsets(time_zone: str, utc: tf.Tensor) -> tf.Tensor:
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

"""The spellings of dates, in TensorFlow's ops and in ONNX's."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import tensorflow as tf

from estkit.columns import graph, onnx_ops, strings
from estkit.columns.base import IGNORED_ZONE, Column
from estkit.columns.date import spellings
from estkit.columns.date.calendar import Fields, days_in_month, parts_of
from estkit.formats import zones
from estkit.layers.tables import lookup

_FIELDS = ("year", "month", "name", "day", "hour", "minute", "second", "half")
_TIME = r"[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r"(Z|[+-](0\d|1[0-8])(:[0-5]\d)?)"
_ISO = rf"\d{{4}}-\d\d-(0[1-9]|[1-3]\d)({_TIME}{_ZONE}?)?"


def read_request(column: Column, block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """From any of the forms to ISO 8601, less the fractions of a second."""
    order, first_year = column.date_order, column.first_year or spellings.FIRST_YEAR
    missing = tf.equal(block, "") | tf.strings.regex_full_match(block, spellings.NO_DATE)
    text = tf.strings.lower(block)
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
    """Each column's parts. ONNX cannot rewrite a string, so it takes ISO 8601 alone."""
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
    return [parts_of(Fields(*each), column.time_zone) for each in zip(*fields, strict=True)]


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

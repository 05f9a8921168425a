"""Reads Python values as a column's kind."""

from __future__ import annotations

import collections
import datetime
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from estkit.columns import markers
from estkit.columns.base import Column, kind_of
from estkit.columns.conventions import QUESTIONS
from estkit.columns.number import durations
from estkit.formats import cells, plain


def read_values(column: Column, values: Sequence[object]) -> pa.Array:
    """Reads each value as `read_typed` would read it in a file of one row.

    Args:
        column: Its kind, and how it was read in training.
        values: Python, NumPy or pandas values: strings, bytes, numbers, dates, or lists of them.

    Raises:
        BadCell: With the position of the first value that does not fit.

    >>> read_values(Column("price", "number", decimal=","), ["5.000", 2.125, "NA"]).to_pylist()
    [5000.0, 2.125, None]
    """
    parts = [_read(column, [], [])] if not len(values) else []
    order: list[int] = []
    errors = []
    for rows in _alike(column, values):
        try:
            parts.append(_read(column, [values[row] for row in rows], rows))
        except cells.BadCell as error:
            errors.append(error)
        order += rows
    if errors:
        raise min(errors, key=lambda error: error.row)
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts).take(np.argsort(order))


def _alike(column: Column, values: Sequence[object]) -> Iterator[list[int]]:
    """Groups of rows that can be read together without affecting each other."""
    by_type = collections.defaultdict(list)
    usual = next((type(value) for value in values if value is not None), object)
    for row, value in enumerate(values):
        by_type[usual if value is None else type(value)].append(row)
    holds_lists = kind_of(column).is_list
    for type_, rows in by_type.items():
        if holds_lists and issubclass(type_, str | bytes):  # Each may or may not hold a list.
            yield from ([row] for row in rows)
        else:
            yield rows


def _read(column: Column, values: Sequence[object], rows: Sequence[int]) -> pa.Array:
    """All at once if all can be read the stored way; else in halves, down to single values."""
    kind = kind_of(column)
    stored = getattr(column, kind.convention) if kind.convention else None
    try:
        if len(values) > 1 or not kind.convention:
            return kind.read(_plain(column, values), lambda _: stored)
        choose = functools.partial(QUESTIONS[kind.convention].alone, stored)
        return kind.read(_plain(column, values), choose)
    except cells.BadCell as error:
        if len(values) == 1:
            raise cells.BadCell(rows[0], error.problem) from None
    half = len(values) // 2
    halves = (slice(half), slice(half, None))
    return pa.concat_arrays([_read(column, values[each], rows[each]) for each in halves])


def _plain(column: Column, values: Sequence[object]) -> pa.Array:
    try:
        array = plain.from_arrow(plain.from_python(values))
    except RecursionError:
        raise cells.BadCell(0, "the lists are nested too deeply.") from None
    if not cells.is_readable(array.type):
        problem = "cannot be read. Use numbers, dates, UTF-8 strings or lists of them."
        raise cells.BadCell(0, f"{cells.show(values[0])} {problem}")
    if any(isinstance(value, datetime.timedelta | np.timedelta64) for value in values):
        array = durations.for_column(array, column.unit)
    return markers.blank(array, column.missing_values)

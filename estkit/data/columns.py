"""Reads one column as its kind, be its values a file's or a caller's."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from estkit.data.conventions import DATE_ORDER, DECIMAL
from estkit.data.schema import Column, Kind
from estkit.data.values import cells, dates, lists, numbers, plain, strings


def convert(
    column: Column, values: pa.Array, decimal: cells.Choose, date_order: cells.Choose
) -> pa.Array:
    """Plain values as the Arrow type of the column's kind."""
    match column.kind:
        case Kind.NUMBER:
            return numbers.to_numbers(values, decimal)
        case Kind.CATEGORY:
            categories = strings.to_categories(values, plain_codes=column.codes == "plain")
            return strings.replace(categories, strings.boolean_synonyms(column.booleans))
        case Kind.DATE:
            return dates.to_dates(values, date_order, column.first_year, column.time_zone)
        case Kind.TOKENS:
            return lists.to_tokens(values)
        case Kind.NUMERIC_SEQUENCE:
            return lists.to_numeric_sequences(values, column.width)
    return strings.to_text(values)


def read_values(column: Column, values: Sequence[object]) -> pa.Array:
    """Reads each value as `read_typed` would read it in a file of one row.

    Args:
        column: Its kind, and how it was read in training.
        values: Python, NumPy or pandas values: strings, bytes, numbers, dates, or lists of them.

    Raises:
        BadCell: With the position of the first value that does not fit.

    >>> read_values(Column("price", Kind.NUMBER, decimal=","), ["5.000", 2.125, "NA"]).to_pylist()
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
    """Groups of rows in which none can change how another is read."""
    by_type = collections.defaultdict(list)
    usual = next((type(value) for value in values if value is not None), object)
    for row, value in enumerate(values):
        by_type[usual if value is None else type(value)].append(row)
    holds_lists = column.kind in (Kind.TOKENS, Kind.NUMERIC_SEQUENCE)
    for type_, rows in by_type.items():
        if holds_lists and issubclass(type_, str | bytes):  # Each may or may not spell a list.
            yield from ([row] for row in rows)
        else:
            yield rows


def _read(column: Column, values: Sequence[object], rows: Sequence[int]) -> pa.Array:
    """All at once if all can be read the stored way; else in halves, down to single values."""
    decimal = functools.partial(DECIMAL.alone, column.decimal)
    date_order = functools.partial(DATE_ORDER.alone, column.date_order)
    try:
        if len(values) > 1:
            return convert(
                column, _plain(values), lambda _: column.decimal, lambda _: column.date_order
            )
        return convert(column, _plain(values), decimal, date_order)
    except cells.BadCell as error:
        if len(values) == 1:
            raise cells.BadCell(rows[0], error.problem) from None
    half = len(values) // 2
    halves = (slice(half), slice(half, None))
    return pa.concat_arrays([_read(column, values[each], rows[each]) for each in halves])


def _plain(values: Sequence[object]) -> pa.Array:
    try:
        array = plain.from_arrow(plain.from_python(values))
    except RecursionError:
        raise cells.BadCell(0, "the lists are nested too deeply.") from None
    if not cells.is_readable(array.type):
        problem = "cannot be read. Use numbers, dates, UTF-8 strings or lists of them."
        raise cells.BadCell(0, f"{cells.show(values[0])} {problem}")
    return array

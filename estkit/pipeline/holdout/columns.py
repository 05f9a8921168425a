"""Reads the columns that decide a split, which need not be inputs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.data import Column, Kind, ReadOptions, Schema, names
from estkit.errors import UsageError, suggestion
from estkit.pipeline.holdout import keys


def find(schema: Schema, name: str, flag: str) -> Column:
    """The column that a flag names."""
    columns = {column.name: column for column in schema.columns}
    if found := names.match([name], columns):
        return columns[found[name]]
    if schema.label and names.match([name], [schema.label.name]):
        raise UsageError(f"{name!r} is the label, so it cannot be the --{flag}.")
    raise UsageError(f"There is no column {name!r} (--{flag}). {suggestion(name, columns)}")


def group_keys(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> np.ndarray:
    """Rows with no value form one group."""
    column = Column(find(schema, name, "group_column").name, Kind.CATEGORY)
    batches = read(source, schema, options, [column])
    return np.concatenate([keys.of_values(batch[column.name]) for batch in batches])


def times(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> np.ndarray:
    """Numbers as they are, and dates in seconds."""
    column = find(schema, name, "time_column")
    if column.kind not in (Kind.NUMBER, Kind.DATE):  # It is no input, so its kind is not known.
        column = Column(column.name, Kind.DATE)
        with contextlib.suppress(UsageError):
            as_number = Column(column.name, Kind.NUMBER)
            next(read(source, schema, options, [as_number]))
            column = as_number
    try:
        values = pa.chunked_array(b[column.name] for b in read(source, schema, options, [column]))
    except UsageError as error:
        raise UsageError(f"{error}\n--time_column must hold dates or numbers.") from None
    if values.null_count:
        raise UsageError(
            f"{data.name_of(source)}: --time_column {name!r} has no value in "
            f"{values.null_count:,} of the rows, first in example "
            f"{values.is_null().index(True).as_py() + 1:,}. Fill it in, or remove those rows."
        )
    if column.kind is Kind.DATE:
        values = values.cast(pa.timestamp("s")).cast(pa.int64())
    return values.to_numpy().astype(np.float64)


def read(
    source: data.Data, schema: Schema, options: ReadOptions, wanted: Sequence[Column]
) -> Iterator[pa.RecordBatch]:
    """The run's rows, with `wanted` as their only inputs."""
    assert schema.label is not None
    chosen = {column.name: column for column in wanted}
    columns = tuple(
        chosen.get(column.name)
        or (
            column
            if column.name == schema.label.aligned_with
            else dataclasses.replace(column, kind=Kind.IGNORED)
        )
        for column in schema.columns
    )
    narrowed = dataclasses.replace(schema, columns=columns, id_column=None, weight_column=None)
    return data.read_typed(source, narrowed, options)

"""Reads the columns that a flag names, which need not be inputs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import pyarrow as pa

from estkit.data import names
from estkit.data.base import Data
from estkit.data.options import ReadOptions
from estkit.data.reading import read_typed
from estkit.data.schema import Column, Kind, Schema
from estkit.errors import UsageError, suggestion


def find(schema: Schema, name: str, flag: str) -> Column:
    """The column that a flag names."""
    columns = {column.name: column for column in schema.columns}
    if found := names.match([name], columns):
        return columns[found[name]]
    if schema.label and names.match([name], [schema.label.name]):
        raise UsageError(f"{name!r} is the label, so it cannot be the --{flag}.")
    raise UsageError(f"There is no column {name!r} (--{flag}). {suggestion(name, columns)}")


def time_column_of(data: Data, schema: Schema, options: ReadOptions, name: str) -> Column:
    """As numbers or as dates, whatever kind the schema gives it."""
    column = find(schema, name, "time_column")
    if column.kind in (Kind.NUMBER, Kind.DATE):
        return column
    with contextlib.suppress(UsageError):
        next(read(data, schema, options, [Column(column.name, Kind.NUMBER)]))
        return Column(column.name, Kind.NUMBER)
    dated = Column(column.name, Kind.DATE, time_zone=column.time_zone)
    try:
        next(read(data, schema, options, [dated]))
    except UsageError as error:
        raise UsageError(f"{error}\n--time_column must hold dates or numbers.") from None
    return dated


def read(
    data: Data, schema: Schema, options: ReadOptions, wanted: Sequence[Column]
) -> Iterator[pa.RecordBatch]:
    """The examples, with `wanted` as their only inputs."""
    needed = (schema.time_column, schema.label and schema.label.aligned_with)
    chosen = {c.name: c for c in schema.columns if c.name in needed}
    chosen |= {column.name: column for column in wanted}
    columns = tuple(
        chosen.get(column.name) or dataclasses.replace(column, kind=Kind.IGNORED)
        for column in schema.columns
    )
    narrowed = dataclasses.replace(schema, columns=columns, id_column=schema.sequence_by)
    return read_typed(data, narrowed, options, labelled=schema.label is not None)

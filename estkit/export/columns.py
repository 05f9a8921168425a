"""Rows for an export from `estkit train`, read as its training file was."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.data.values.numbers import LARGEST
from estkit.errors import UsageError
from estkit.export.folders import SCHEMA_FILE
from estkit.export.inputs import stored_input_names
from estkit.export.rows import Field, Row
from estkit.padded import as_request


@final
class ColumnField:
    """The input that stands for a column."""

    def __init__(self, column: data.Column, field: Field) -> None:
        self.name, self._column, self._dtype = column.name, column, field.dtype
        self.input_name = field.name
        self._step_shape = [size or 1 for size in field.shape[1:]] if field.shape else None

    def batch(self, rows: Sequence[Row], first_index: int) -> np.ndarray:
        values = [row.get(self.name) for row in rows]
        if all(map(self._is_plain, values)):  # Reading a value takes as long as a prediction.
            return np.array(values, self._dtype)
        try:
            return self.from_arrow(data.read_values(self._column, values))
        except data.BadCell as error:
            place = f"rows[{first_index + error.row}][{self.name!r}]"
            raise UsageError(f"{place}: {error.problem}") from None

    def from_arrow(self, values: pa.Array) -> np.ndarray:
        return as_request(values, self._dtype, self._step_shape)

    def _is_plain(self, value: object) -> bool:
        """Whether every export, of any release, reads it as a file's reader would."""
        if self._column.kind is data.Kind.NUMBER:
            return value is None or (isinstance(value, int | float) and abs(value) <= LARGEST)
        is_string = self._column.kind in (data.Kind.CATEGORY, data.Kind.TEXT)
        return is_string and type(value) is str and value.isascii()


@final
class Columns:
    """A `ColumnField` for each of a signature's inputs, in their order."""

    def __init__(self, schema: data.Schema, fields: list[ColumnField]) -> None:
        self.schema, self.fields = schema, fields

    @classmethod
    def of(cls, export_dir: Path, fields: Sequence[Field]) -> Columns | None:
        """None for an export that has no schema of these inputs."""
        with contextlib.suppress(UsageError):
            schema = data.Schema.load(export_dir / "assets.extra" / SCHEMA_FILE)
            renamed = stored_input_names(export_dir)
            columns = {renamed.get(column.name, column.name): column for column in schema.features}
            if columns.keys() == {field.name for field in fields}:
                return cls(schema, [ColumnField(columns[field.name], field) for field in fields])
        return None

    def batches(self, frame: data.Frame, rows: int) -> Iterator[pa.RecordBatch]:
        for batch in data.read_typed(frame, self.schema, labelled=False):
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def request(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        """The signature's inputs, from rows that `read_typed` gave."""
        return {field.input_name: field.from_arrow(batch[field.name]) for field in self.fields}

"""Rows for an export from `estkit train`, read as its training file was."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.data import Kind, long_format
from estkit.data.values.numbers import LARGEST
from estkit.errors import UsageError
from estkit.export.folders import SCHEMA_FILE
from estkit.export.inputs import INPUTS_FILE, Inputs
from estkit.export.loaded import TensorInfo
from estkit.export.rows import Row
from estkit.padded import as_request


@final
class ColumnInput:
    """The input that stands for a column."""

    def __init__(
        self, column: data.Column, info: TensorInfo, is_long: bool, marks_gaps: bool
    ) -> None:
        self.column, self._dtype, self._marks_gaps = column, np.dtype(info.dtype), marks_gaps
        self._read = long_format.read_steps if is_long else data.read_values
        shape = (info.shape or ())[1:]
        self._step_shape = [size or 1 for size in shape[1:]] if shape else None

    def from_values(self, values: Sequence[object]) -> np.ndarray:
        """Raises `BadCell`."""
        return self.from_arrow(self._read(self.column, values))

    def from_arrow(self, values: pa.Array) -> np.ndarray:
        return as_request(values, self._dtype, self._step_shape, self._marks_gaps)

    def from_rows(self, rows: Sequence[Row], first_index: int) -> np.ndarray:
        values = [row.get(self.column.name) for row in rows]
        if all(map(self._is_plain, values)):  # Reading a value takes as long as a prediction.
            return np.array(values, self._dtype)
        try:
            return self.from_values(values)
        except data.BadCell as error:
            place = f"rows[{first_index + error.row}][{self.column.name!r}]"
            raise UsageError(f"{place}: {error.problem}") from None

    def _is_plain(self, value: object) -> bool:
        """Whether every export, of any release, reads it as a file's reader would."""
        if self.column.kind is Kind.NUMBER:
            return value is None or (isinstance(value, int | float) and abs(value) <= LARGEST)
        if self.column.kind not in (Kind.CATEGORY, Kind.TEXT) or type(value) is not str:
            return False
        is_tidy = value.isascii() and value == value.strip()
        return is_tidy and not (value and value in data.CATEGORY_SPELLINGS)


@final
class ColumnInputs:
    """A `ColumnInput` for each of a signature's inputs, by the input's name."""

    def __init__(self, schema: data.Schema, inputs: dict[str, ColumnInput]) -> None:
        self.schema, self.inputs = schema, inputs

    @classmethod
    def of(cls, export_dir: Path, inputs: Mapping[str, TensorInfo]) -> ColumnInputs | None:
        """None for an export that `estkit train` did not make."""
        path = export_dir / "assets.extra" / SCHEMA_FILE
        if not _is_ours(path):
            return None
        schema, stored = data.Schema.load(path), Inputs.of_export(export_dir)
        columns = {stored.renamed.get(each.name, each.name): each for each in schema.features}
        if columns.keys() != inputs.keys():
            raise UsageError(f"{path} is not the schema of its export. Export the model again.")
        ways = bool(schema.sequence_by), stored.reads_last_gaps
        return cls(schema, {key: ColumnInput(columns[key], inputs[key], *ways) for key in inputs})

    def batches(self, frame: data.Frame, rows: int) -> Iterator[pa.RecordBatch]:
        for batch in data.read_typed(frame, self.schema, labelled=False):
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def request(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        """The signature's inputs, from rows that `read_typed` gave."""
        return {key: each.from_arrow(batch[each.column.name]) for key, each in self.inputs.items()}


def _is_ours(path: Path) -> bool:
    """Another program may put a file of that name in its export."""
    if not path.exists():
        return False
    return path.with_name(INPUTS_FILE).exists() or b'"format_version"' in path.read_bytes()

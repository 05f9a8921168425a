"""Rows for an export from `estkit train`, read as its training file was."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import final

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.columns import KINDS, kind_of
from estkit.columns.number.spellings import LARGEST
from estkit.errors import UsageError
from estkit.export.folders import SCHEMA_FILE
from estkit.export.inputs import INPUTS_FILE, Inputs
from estkit.export.loaded import TensorInfo
from estkit.export.rows import Row
from estkit.formats import limits
from estkit.formats.arrays import as_request, padded_lengths

# Bytes that are not UTF-8 become text that is not ASCII, and so are never taken as they are.
_decoded = np.frompyfunc(
    lambda text: text.decode(errors="surrogateescape") if isinstance(text, bytes) else text, 1, 1
)


@final
class ColumnInput:
    """The input that stands for a column."""

    def __init__(self, column: data.Column, info: TensorInfo, marks_gaps: bool) -> None:
        self._dtype, self._marks_gaps = np.dtype(info.dtype), marks_gaps
        shape = (info.shape or ())[1:]
        self._step_shape = [size or 1 for size in shape[1:]] if shape else None
        if column.kind not in KINDS:  # Another program added its kind, which the graph reads.
            text, number = ("tokens", "numeric_sequence") if shape else ("text", "number")
            column = dataclasses.replace(column, kind=text if self._dtype.kind == "O" else number)
        self.column, self._kind = column, kind_of(column)

    def from_arrow(self, values: pa.Array) -> np.ndarray:
        return as_request(values, self._dtype, self._step_shape, self._marks_gaps)

    def from_rows(self, rows: Sequence[Row], first_index: int) -> np.ndarray:
        values = [row.get(self.column.name) for row in rows]
        if not self._kind.is_list and all(map(self._kind.is_plain, values)):
            return np.array(values, self._dtype)
        return self._read(values, lambda row: f"rows[{first_index + row}][{self.column.name!r}]")

    def from_padded(self, array: np.ndarray) -> np.ndarray:
        """Reads an input as a SavedModel's graph would, for a runtime that cannot."""
        decoded = _decoded(array) if array.dtype == object else array
        is_short = array.ndim < 2 or array.shape[1] <= limits.SEQUENCE_STEPS
        if array.dtype == object:
            is_plain = all(map(self._kind.is_plain, decoded.tolist()))
        else:
            is_plain = not (np.abs(array) > LARGEST).any()
        if is_short and is_plain:
            return decoded
        values = array.tolist()
        if array.ndim > 1:
            values = [row[:n] for row, n in zip(values, padded_lengths(decoded), strict=True)]
        place = f"The model refused the rows: Column {self.column.name} in row"
        return self._read(values, lambda row: f"{place} {row} of the request")

    def _read(self, values: Sequence[object], place: Callable[[int], str]) -> np.ndarray:
        try:
            return self.from_arrow(data.read_values(self.column, values))
        except data.BadCell as error:
            raise UsageError(f"{place(error.row)}: {error.problem}") from None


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
        schema, stored = data.Schema.load(path, any_kinds=True), Inputs.of_export(export_dir)
        columns = {stored.renamed.get(each.name, each.name): each for each in schema.features}
        if columns.keys() != inputs.keys():
            raise UsageError(f"{path} is not the schema of its export. Export the model again.")
        gaps = stored.reads_last_gaps
        return cls(schema, {key: ColumnInput(columns[key], inputs[key], gaps) for key in inputs})

    def batches(self, frame: data.Frame, rows: int) -> Iterator[pa.RecordBatch]:
        for batch in data.read_typed(frame, self.schema, labelled=False):
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))

    def request(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        """The signature's inputs, from rows that `read_typed` gave."""
        return {key: each.from_arrow(batch[each.column.name]) for key, each in self.inputs.items()}


def _is_ours(path: Path) -> bool:
    """Whether estkit wrote this schema file. Another program's export may have one too."""
    if not path.exists():
        return False
    return path.with_name(INPUTS_FILE).exists() or b'"format_version"' in path.read_bytes()

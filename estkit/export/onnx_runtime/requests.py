"""Reads a request as a file is read, which a SavedModel does in its graph and ONNX cannot."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import final

import numpy as np

from estkit import data
from estkit.data import Column, Kind, limits
from estkit.data.values.numbers import LARGEST
from estkit.errors import UsageError
from estkit.export.columns import ColumnInput, ColumnInputs
from estkit.export.loaded import TensorInfo
from estkit.padded import padded_lengths

# Bytes that are not UTF-8 become text that is not printable, and so are never taken as they are.
_as_text = np.frompyfunc(
    lambda text: text.decode(errors="surrogateescape") if isinstance(text, bytes) else text, 1, 1
)


@final
class RequestReader:
    """It only decodes the strings of an export that has no schema."""

    def __init__(self, export_dir: Path, inputs: Mapping[str, TensorInfo]) -> None:
        columns = ColumnInputs.of(export_dir, inputs)
        self._columns = columns.inputs if columns else {}
        self._is_long = bool(columns and columns.schema.sequence_by)

    def read(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays with strings as `str`, tidied, and dates in ISO 8601."""
        return {name: self._read(self._columns.get(name), each) for name, each in arrays.items()}

    def _read(self, source: ColumnInput | None, array: np.ndarray) -> np.ndarray:
        decoded = _as_text(array) if array.dtype == object else array
        if source is None or not array.size:
            return decoded
        column, values = source.column, array.tolist()
        if _is_read(column, decoded) and not (self._is_long and column.kind is Kind.TOKENS):
            return decoded
        if array.ndim > 1:
            values = [row[:n] for row, n in zip(values, padded_lengths(decoded), strict=True)]
        try:
            return source.from_values(values)
        except data.BadCell as error:
            raise UsageError(
                f"The model refused the rows: Column {column.name} in row {error.row} of the "
                f"request: {error.problem}"
            ) from None


def _is_read(column: Column, array: np.ndarray) -> bool:
    """Whether the values can go on as they are. Reading takes longer than a prediction."""
    if array.ndim > 1 and array.shape[1] > limits.SEQUENCE_STEPS:
        return False
    if array.dtype != object:
        return not (np.abs(array) > LARGEST).any()
    texts = array.ravel().tolist()
    joined = "".join(texts)
    if not (joined.isascii() and joined.isprintable() and len(joined) <= limits.FIELD_BYTES):
        return False
    if column.kind is Kind.CATEGORY:  # The graph has the rules for these.
        return True
    markers = data.MISSING_MARKERS if column.kind is Kind.TEXT else ()
    return column.kind is not Kind.DATE and all(
        not text or (text == text.strip() and text not in markers) for text in texts
    )

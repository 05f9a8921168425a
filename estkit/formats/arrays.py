"""Padded NumPy arrays: "", -1 or NaN after a row's last value. This needs no TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa
    import tensorflow as tf

_PADDING: dict[str, str | int] = {"O": "", "S": "", "U": "", "b": False, "u": 0, "i": -1}


# A missing step at a list's end would pass for padding, so a request holds this in its place.
LAST_GAP: dict[str, str | float] = {"O": " ", "f": float(np.finfo(np.float32).min)}

# Bytes that are not UTF-8 become text that is not ASCII, and so are never taken as they are.
decode_strings = np.frompyfunc(
    lambda text: text.decode(errors="surrogateescape") if isinstance(text, bytes) else text, 1, 1
)


def padding_value(dtype: tf.DType | np.dtype) -> str | int | float:
    """What stands for a missing value, or for the steps after a sequence's end."""
    kind = np.dtype(getattr(dtype, "as_numpy_dtype", dtype)).kind
    return _PADDING.get(kind, math.nan)  # bfloat16 is of no kind that NumPy knows.


def array_lengths(present: np.ndarray) -> np.ndarray:
    """Each row's steps up to its last value, from the [batch, time] flags of those with one."""
    return (present * np.arange(1, present.shape[1] + 1)).max(axis=1, initial=0)


def padded_lengths(padded: np.ndarray) -> np.ndarray:
    """Each row's steps before its padding, for strings and floats."""
    present = padded != "" if padded.dtype == object else ~np.isnan(padded)
    return array_lengths(present.any(axis=tuple(range(2, padded.ndim))))


def pad_arrays(rows: Sequence[np.ndarray], least: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Stacks rows, with each axis padded to the longest row's size and to at least `least`."""
    sizes = np.max([least, *(row.shape for row in rows)], axis=0)
    padded = np.full([len(rows), *sizes], padding_value(dtype), dtype)
    for target, row in zip(padded, rows, strict=True):
        target[tuple(map(slice, row.shape))] = row
    return padded


def filled(column: pa.Array, dtype: np.dtype) -> np.ndarray:
    """A column of single values, with padding for the missing ones."""
    column = column.fill_null(padding_value(dtype)) if column.null_count else column
    return column.to_numpy(zero_copy_only=False).astype(dtype, copy=False)


def steps_of(
    column: pa.Array, dtype: np.dtype, step_shape: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The steps of lists that hold all of a row's values end to end, and each row's count."""
    lengths = column.value_lengths().fill_null(0).to_numpy() // math.prod(step_shape)
    return filled(column.flatten(), dtype).reshape([-1, *step_shape]), lengths


def as_request(
    column: pa.Array, dtype: np.dtype, step_shape: Sequence[int] | None, marks_gaps: bool = True
) -> np.ndarray:
    """A column as a serving request holds it: padded, if it has steps."""
    if step_shape is None:
        return filled(column, dtype)
    steps, lengths = steps_of(column, dtype, step_shape)
    padded = pad_arrays(np.split(steps, np.cumsum(lengths)[:-1]), [1, *step_shape], dtype)
    if marks_gaps:
        rows = np.flatnonzero(padded_lengths(padded) < lengths)
        padded[rows, lengths[rows] - 1] = LAST_GAP[padded.dtype.kind]
    return padded

"""Columns between Arrow and the NumPy arrays that a graph is fed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.padding import pad_arrays, padding_value

Ragged = tf.compat.v1.ragged.RaggedTensorValue
Arrays = dict[str, Any]  # of np.ndarray or Ragged


def sequence_spec(dtype: tf.DType, step_shape: tuple[int, ...] = ()) -> tf.RaggedTensorSpec:
    return tf.RaggedTensorSpec([None, None, *step_shape], dtype, ragged_rank=1)


def row_splits(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def from_arrow(column: pa.Array, spec: tf.TypeSpec) -> Any:
    """Values, or lists that hold all of a row's values end to end, in the shape of `spec`."""
    if spec.shape.rank == 1:
        filled = column.fill_null(padding_value(spec.dtype)) if column.null_count else column
        return filled.to_numpy(zero_copy_only=False).astype(spec.dtype.as_numpy_dtype, copy=False)
    values = from_arrow(column.flatten(), tf.TensorSpec([None], spec.dtype))
    if not isinstance(spec, tf.RaggedTensorSpec):
        return values.reshape([len(column), *spec.shape[1:]])
    step_shape = spec.shape[2:]
    lengths = column.value_lengths().fill_null(0).to_numpy() // step_shape.num_elements()
    return Ragged(values.reshape([-1, *step_shape]), row_splits(lengths))


def to_arrow(array: Any) -> pa.Array:
    """The inverse of `from_arrow`."""
    if isinstance(array, Ragged):
        offsets = array.row_splits * math.prod(array.values.shape[1:])
        return pa.LargeListArray.from_arrays(offsets, array.values.ravel())
    if array.ndim == 1:
        return pa.array(array)
    return pa.FixedSizeListArray.from_arrays(array.ravel(), math.prod(array.shape[1:]))


def as_request(column: pa.Array, spec: tf.TypeSpec) -> np.ndarray:
    """A column as a serving request holds it: padded, if it is one of lists."""
    if spec.shape.rank == 1:
        return from_arrow(column, spec)
    array = from_arrow(column, sequence_spec(spec.dtype, spec.shape[2:]))
    rows = np.split(array.values, array.row_splits[1:-1])
    return pad_arrays(rows, [1, *spec.shape[2:]], array.dtype)

"""Columns between Arrow and the NumPy arrays that a graph is fed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.padded import filled, steps_of

Ragged = tf.compat.v1.ragged.RaggedTensorValue
Arrays = dict[str, Any]  # of np.ndarray or Ragged


def sequence_spec(dtype: tf.DType, step_shape: tuple[int, ...] = ()) -> tf.RaggedTensorSpec:
    return tf.RaggedTensorSpec([None, None, *step_shape], dtype, ragged_rank=1)


def row_splits(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def from_arrow(column: pa.Array, spec: tf.TypeSpec) -> Any:
    """Values, or lists that hold all of a row's values end to end, in the shape of `spec`."""
    dtype = np.dtype(spec.dtype.as_numpy_dtype)
    if spec.shape.rank == 1:
        return filled(column, dtype)
    if not isinstance(spec, tf.RaggedTensorSpec):
        return filled(column.flatten(), dtype).reshape([len(column), *spec.shape[1:]])
    steps, lengths = steps_of(column, dtype, spec.shape[2:].as_list())
    return Ragged(steps, row_splits(lengths))


def to_arrow(array: Any) -> pa.Array:
    """The inverse of `from_arrow`."""
    if isinstance(array, Ragged):
        offsets = array.row_splits * math.prod(array.values.shape[1:])
        return pa.LargeListArray.from_arrays(offsets, array.values.ravel())
    if array.ndim == 1:
        return pa.array(array)
    return pa.FixedSizeListArray.from_arrays(array.ravel(), math.prod(array.shape[1:]))

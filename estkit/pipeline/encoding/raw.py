"""Raw values on their way into a graph: from Arrow columns, and from serving requests."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.padding import padding_value
from estkit.pipeline.encoding.base import Tensors

Ragged = tf.compat.v1.ragged.RaggedTensorValue
Arrays = dict[str, Any]  # of np.ndarray or Ragged


def sequence_spec(dtype: tf.DType, step_shape: tuple[int, ...] = ()) -> tf.RaggedTensorSpec:
    return tf.RaggedTensorSpec([None, None, *step_shape], dtype, ragged_rank=1)


def row_splits(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def from_arrow(column: pa.Array, spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.RaggedTensorSpec):
        filled = column.fill_null(padding_value(spec.dtype)) if column.null_count else column
        return filled.to_numpy(zero_copy_only=False).astype(spec.dtype.as_numpy_dtype, copy=False)
    step_shape = spec.shape[2:]
    values = from_arrow(column.flatten(), tf.TensorSpec([None], spec.dtype))
    lengths = column.value_lengths().fill_null(0).to_numpy() // step_shape.num_elements()
    return Ragged(values.reshape([-1, *step_shape]), row_splits(lengths))


def padded(array: Any, spec: tf.TypeSpec) -> np.ndarray:
    """An array as a serving request holds it."""
    if not isinstance(array, Ragged):
        return array
    lengths = np.diff(array.row_splits)
    present = np.arange(lengths.max(initial=1)) < lengths[:, None]
    dense = np.full(present.shape + array.values.shape[1:], padding_value(spec.dtype), array.dtype)
    dense[present] = array.values
    return dense


def unpadded(tensor: tf.Tensor, spec: tf.TypeSpec) -> Any:
    """The inverse of `padded`: a row ends at its last step that holds a value."""
    if not isinstance(spec, tf.RaggedTensorSpec):
        return tensor
    present = tf.not_equal(tensor, "") if spec.dtype == tf.string else ~tf.math.is_nan(tensor)
    if spec.shape.rank == 3:
        present = tf.reduce_any(present, axis=2)
    positions = tf.range(1, tf.shape(tensor, tf.int64)[1] + 1)
    lengths = tf.maximum(tf.reduce_max(tf.cast(present, tf.int64) * positions, axis=1), 0)
    steps = tf.gather_nd(tensor, tf.where(positions <= lengths[:, None]))
    steps.set_shape([None, *spec.shape[2:]])
    return tf.RaggedTensor.from_row_lengths(steps, lengths, validate=False)


class GraphFunction:
    """Runs a function of raw tensors on Arrow batches, whether or not eager execution is on."""

    def __init__(self, specs: Mapping[str, tf.TypeSpec], function: Callable[[Tensors], Any]):
        self._specs = specs
        with tf.Graph().as_default():
            self._inputs = {name: _placeholder(spec) for name, spec in specs.items()}
            self._outputs = function(self._inputs)
            self._session = tf.compat.v1.Session()
            self._session.run(tf.compat.v1.tables_initializer())

    def __call__(self, batch: pa.RecordBatch) -> Any:
        feeds = {
            self._inputs[name]: from_arrow(batch[name], spec) for name, spec in self._specs.items()
        }
        return self._session.run(self._outputs, feeds)


def _placeholder(spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.RaggedTensorSpec):
        return tf.compat.v1.placeholder(spec.dtype, spec.shape)
    return tf.RaggedTensor.from_row_splits(
        tf.compat.v1.placeholder(spec.dtype, spec.shape[1:]),
        tf.compat.v1.placeholder(tf.int64, [None]),
        validate=False,
    )

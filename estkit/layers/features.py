"""Feature tensors in their three forms (padded, sparse, ragged), and the ways between them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estkit.errors import suggestion
from estkit.padding import padding_value

Feature = Any  # A Tensor, a SparseTensor or a RaggedTensor.
Features = Mapping[str, Feature]


def get(features: Features, key: str) -> Feature:
    if key not in features:
        known = suggestion(key, map(str, features))
        raise ValueError(f"Feature {key!r} is not in the features dictionary. {known}")
    feature = features[key]
    if not isinstance(feature, tf.SparseTensor | tf.RaggedTensor):
        feature = tf.convert_to_tensor(feature)
    if feature.shape.rank == 0:
        raise ValueError(f"Feature {key!r} is a scalar. Batch the dataset in the input_fn.")
    return feature


def is_present(values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_floating:
        return tf.logical_not(tf.math.is_nan(values))
    if values.dtype.is_unsigned:
        return tf.ones_like(values, tf.bool)
    return tf.not_equal(values, padding_value(values.dtype))


def to_padded(feature: Feature) -> tf.Tensor:
    if isinstance(feature, tf.RaggedTensor):
        return feature.to_tensor(padding_value(feature.dtype))
    if isinstance(feature, tf.SparseTensor):
        # Validation would refuse entries that are merely out of order.
        return tf.sparse.to_dense(feature, padding_value(feature.dtype), validate_indices=False)
    return feature


def to_sparse(feature: Feature) -> tf.SparseTensor:
    if isinstance(feature, tf.SparseTensor):
        return feature
    values = to_padded(feature)
    indices = tf.where(is_present(values))
    return tf.SparseTensor(indices, tf.gather_nd(values, indices), tf.shape(values, tf.int64))


def row_lengths(feature: Feature) -> tf.Tensor:
    """Each row's number of steps, as int32: up to its last one that is not padding."""
    if isinstance(feature, tf.RaggedTensor):
        return tf.cast(feature.row_lengths(), tf.int32)
    if isinstance(feature, tf.SparseTensor):
        rows, steps = feature.indices[:, 0], tf.cast(feature.indices[:, 1], tf.int32)
        ends = tf.math.unsorted_segment_max(steps + 1, rows, feature.dense_shape[0])
    else:
        # Unlike tf.reduce_any, a sum of floats is vectorised.
        marks = tf.cast(is_present(feature), tf.float32)
        present = tf.reduce_sum(marks, tf.range(2, tf.rank(feature))) > 0
        ends = tf.reduce_max(tf.where(present, tf.range(tf.shape(feature)[1]) + 1, 0), axis=1)
    return tf.maximum(ends, 0)  # The maximum of nothing is the lowest integer.


def pad_steps(values: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Extends [batch, time, width] with zeros to `steps` steps."""
    padded = tf.pad(values, [[0, 0], [0, steps - tf.shape(values)[1]], [0, 0]])
    padded.set_shape([values.shape[0], None, values.shape[2]])
    return padded


def check(condition: tf.Tensor, *message: Any) -> tf.Operation:
    """An assertion in one op, where `tf.debugging.Assert` builds a conditional."""
    return tf.raw_ops.Assert(condition=condition, data=list(message), summarize=20)

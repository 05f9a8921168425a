"""Numeric columns: features in, float32 values out."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features
from estkit.errors import UsageError
from estkit.layers.features import get_feature
from estkit.runtime import padding


def numeric_values(column: FeatureColumn, features: Features) -> tf.Tensor:
    """A `numeric_column` as [batch, size]."""
    values = _numbers(column, features)
    if isinstance(values, tf.SparseTensor | tf.RaggedTensor):
        raise UsageError(
            f"numeric_column {column.key!r} needs a dense feature, not a {type(values).__name__}. "
            "For a sequence of numbers use sequence_numeric_column."
        )
    size = math.prod(column.shape)
    _check_size(column, values.shape[1:])
    if values.shape.rank == 1:
        values = tf.expand_dims(values, 1)
    if column.default_value is not None and values.dtype.is_floating:
        values = tf.reshape(values, [tf.shape(values)[0], *column.shape])
        default = np.asarray(column.default_value, values.dtype.as_numpy_dtype)
        values = tf.where(tf.math.is_nan(values), default, values)
    if column.normalizer_fn is not None:
        values = column.normalizer_fn(values)
    values = tf.cast(values, tf.float32)
    if values.shape.rank == 2 and values.shape[1] == size:
        return values
    return tf.reshape(values, [tf.shape(values)[0], size])


def bucket_numbers(column: FeatureColumn, features: Features) -> tf.Tensor:
    """The bucket of each value of a `bucketized_column`, as [batch, size]."""
    values = numeric_values(column.source_column, features)
    return tf.raw_ops.Bucketize(input=values, boundaries=list(column.boundaries))


def sequence_values(
    column: FeatureColumn, features: Features
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A `sequence_numeric_column` as [batch, time, size], and the lengths if it shows them."""
    feature = _numbers(column, features)
    size = math.prod(column.shape)
    if feature.shape.rank not in (2, None):
        _check_size(column, feature.shape[2:])
    values = padding.to_padded(tf.cast(feature, tf.float32))
    shape = tf.shape(values)
    steps = _steps(column, feature, shape)
    values = tf.reshape(values, [shape[0], steps, *column.shape])

    if isinstance(feature, tf.SparseTensor | tf.RaggedTensor):
        lengths = padding.row_lengths(feature)
        if feature.shape.rank == 2:
            lengths = (lengths + size - 1) // size
    else:  # Any integer may be data, so only floats can show where a row ends.
        lengths = padding.row_lengths(values) if feature.dtype.is_floating else None

    present = padding.is_present(values)
    if column.normalizer_fn is not None:
        values = tf.cast(_normalize(column, values), tf.float32)
    if column.default_value == 0:  # The usual case, in a fraction of the time of tf.where.
        values = tf.math.multiply_no_nan(values, tf.cast(present, tf.float32))
    else:
        values = tf.where(present, values, tf.cast(column.default_value, tf.float32))
    return tf.reshape(values, [shape[0], steps, size]), lengths


def as_steps(column: FeatureColumn, dense: tf.Tensor) -> tf.Tensor:
    """The values of a `sequence_numeric_column`, unchanged, as [batch, time, size]."""
    shape = tf.shape(dense)
    return tf.reshape(dense, [shape[0], _steps(column, dense, shape), math.prod(column.shape)])


def _steps(column: FeatureColumn, feature: Feature, shape: tf.Tensor) -> tf.Tensor:
    flat = feature.shape.rank in (2, None)  # A row may hold its steps end to end.
    return tf.reduce_prod(shape[1:]) // math.prod(column.shape) if flat else shape[1]


def _normalize(column: FeatureColumn, values: tf.Tensor) -> tf.Tensor:
    try:
        return column.normalizer_fn(values)
    except (AttributeError, TypeError, ValueError):
        # The stock layers pass a SparseTensor, and a function written for them may insist on one.
        return padding.to_padded(column.normalizer_fn(padding.to_sparse(values)))


def _numbers(column: FeatureColumn, features: Features) -> Feature:
    feature = get_feature(features, column.key)
    if feature.dtype == tf.string:
        raise UsageError(
            f"Feature {column.key!r} holds strings, and its column is numeric. "
            "Parse it in the input_fn, or use a categorical column."
        )
    return feature


def _check_size(column: FeatureColumn, found: tf.TensorShape) -> None:
    if found.num_elements() not in (None, math.prod(column.shape)):
        raise UsageError(
            f"Feature {column.key!r} has values of shape {found}, and its column has shape "
            f"{column.shape}. Give the column shape={tuple(found) or (1,)}."
        )

"""Feature columns that follow from the feature tensors, for params that name none."""

from __future__ import annotations

from collections.abc import Collection

import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features
from estkit.bridge import deprecations
from estkit.errors import UsageError
from estkit.layers.features import get_feature

_HASH_BUCKETS = 10_000
_EMBEDDING_SIZE = 16


@deprecations.silenced()
def for_dnn(features: Features, skip: Collection[str | None]) -> list[FeatureColumn]:
    """A column for each feature that is not in `skip`."""
    return [_plain(key, feature) for key, feature in _inputs(features, skip).items()]


@deprecations.silenced()
def for_rnn(
    features: Features, skip: Collection[str | None]
) -> tuple[list[FeatureColumn], list[FeatureColumn]]:
    """The sequence columns and the context columns."""
    inputs = _inputs(features, skip)
    sequences = [key for key, feature in inputs.items() if _is_sequence(feature)]
    sequences = sequences or [key for key, feature in inputs.items() if feature.shape.rank == 2]
    if not sequences:
        raise UsageError(
            "No feature is a sequence: give one the shape [batch, time] or [batch, time, size], "
            "or use dnn_model_fn."
        )
    return (
        [_sequence(key, inputs[key]) for key in sequences],
        [_plain(key, feature) for key, feature in inputs.items() if key not in sequences],
    )


def _inputs(features: Features, skip: Collection[str | None]) -> dict[str, Feature]:
    return {key: get_feature(features, key) for key in features if key not in skip}


def _is_sequence(feature: Feature) -> bool:
    if not isinstance(feature, tf.Tensor) or (feature.shape.rank or 0) >= 3:
        return True
    return feature.dtype != tf.string and feature.shape[1:].num_elements() is None


def _plain(key: str, feature: Feature) -> FeatureColumn:
    if feature.dtype == tf.string:
        hashed = tf.feature_column.categorical_column_with_hash_bucket(key, _HASH_BUCKETS)
        return tf.feature_column.embedding_column(hashed, _EMBEDDING_SIZE)
    return tf.feature_column.numeric_column(key, _shape(key, feature.shape[1:]), default_value=0.0)


def _sequence(key: str, feature: Feature) -> FeatureColumn:
    if feature.dtype == tf.string:
        hashed = tf.feature_column.sequence_categorical_column_with_hash_bucket(key, _HASH_BUCKETS)
        return tf.feature_column.embedding_column(hashed, _EMBEDDING_SIZE)
    return tf.feature_column.sequence_numeric_column(key, _shape(key, feature.shape[2:]))


def _shape(key: str, shape: tf.TensorShape) -> list[int]:
    if not shape.is_fully_defined():
        raise UsageError(
            f"Cannot choose a column for feature {key!r}, whose values have the open shape "
            f"{shape}. Fix its shape in the input_fn, or list the feature columns in params."
        )
    return shape.as_list() or [1]

"""Categorical columns: features in, ids out. Dense features stay dense."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features
from estkit.bridge import column_types
from estkit.errors import UsageError
from estkit.formats.arrays import padding_value
from estkit.layers.features import get_feature
from estkit.layers.numeric import bucket_numbers
from estkit.runtime import padding

_VOCABULARIES = (column_types.VocabularyList, column_types.VocabularyFile)
ONE_ID_PER_VALUE = (column_types.Identity, column_types.Hashed, *_VOCABULARIES)


class Ids(NamedTuple):
    """Ids, dense or sparse, where a negative one is no id; and a weight for each, if any."""

    ids: Feature
    weights: Feature | None = None


def categorical_ids(column: FeatureColumn, features: Features) -> Ids:
    """The ids that any categorical column gives its features."""
    if isinstance(column, column_types.SequenceCategorical):
        return categorical_ids(column.categorical_column, features)
    if isinstance(column, column_types.Weighted):
        ids = categorical_ids(column.categorical_column, features).ids
        return Ids(ids, tf.cast(get_feature(features, column.weight_feature_key), tf.float32))
    if isinstance(column, column_types.Bucketized):
        buckets = bucket_numbers(column, features)
        first_ids = np.arange(0, column.num_buckets, len(column.boundaries) + 1, dtype=np.int32)
        return Ids(buckets + first_ids if len(first_ids) > 1 else buckets)
    if isinstance(column, column_types.Crossed):
        return Ids(_crossed_ids(column, features))
    if isinstance(column, ONE_ID_PER_VALUE):
        return Ids(_value_ids(column, get_feature(features, column.key)))
    return Ids(*column_types.own_sparse_ids(column, features))


def base_column(column: FeatureColumn) -> FeatureColumn:
    """The column under any embedding, indicator, weighted and sequence wrappers."""
    while hasattr(column, "categorical_column"):
        column = column.categorical_column
    return column


def is_sequence(column: FeatureColumn) -> bool:
    """Whether the column, or one that it wraps, is a sequence column."""
    if isinstance(column, column_types.SequenceCategorical | column_types.SequenceNumeric):
        return True
    return hasattr(column, "categorical_column") and is_sequence(column.categorical_column)


def _value_ids(column: FeatureColumn, feature: Feature) -> Feature:
    wants_integers = isinstance(column, column_types.Identity) or column.dtype.is_integer
    if not (feature.dtype.is_integer if wants_integers else feature.dtype == tf.string):
        raise UsageError(
            f"Feature {column.key!r} holds {feature.dtype.name} values, and its column takes "
            f"{'integers' if wants_integers else 'strings'}. Convert one to match the other."
        )
    if feature.dtype.is_unsigned:
        feature = tf.cast(feature, tf.int64)
    if isinstance(feature, tf.SparseTensor):
        return feature.with_values(_dense_ids(column, feature.values))
    return _dense_ids(column, padding.to_padded(feature))


def _dense_ids(column: FeatureColumn, values: tf.Tensor) -> tf.Tensor:
    """The id of each value, and -1 for padding."""
    if isinstance(column, column_types.Identity) and column.default_value is None:
        return values
    if values.shape.rank == 1:
        ids = _look_up(column, values)
    else:
        ids = tf.reshape(_look_up(column, tf.reshape(values, [-1])), tf.shape(values))
        ids.set_shape(values.shape)
    if _has_no_id_for(column, padding_value(values.dtype)):
        return ids
    return tf.where(padding.is_present(values), ids, tf.constant(-1, tf.int64))


def _look_up(column: FeatureColumn, values: tf.Tensor) -> tf.Tensor:
    """Has the column map a vector. It wants a SparseTensor, but never reads the indices."""
    indices = tf.zeros([tf.size(values), 2], tf.int64)
    sparse = tf.SparseTensor(indices, values, [1, 1])
    return column_types.own_sparse_ids(column, {column.key: sparse})[0].values


def _has_no_id_for(column: FeatureColumn, value: object) -> bool:
    return (
        isinstance(column, column_types.VocabularyList)
        and column.default_value < 0
        and not column.num_oov_buckets
        and {value, b""}.isdisjoint(column.vocabulary_list)
    )


def _crossed_ids(column: FeatureColumn, features: Features) -> tf.SparseTensor:
    # The hash depends on the order of the keys, and TensorFlow moves dense features last. We move
    # all raw features last, so that the form in which a feature is served cannot change its ids.
    keys = sorted(leaves(column), key=lambda key: isinstance(key, str))
    parts = [_crossed_part(key, features) for key in keys]
    return tf.sparse.cross_hashed(parts, column.hash_bucket_size, column.hash_key)


def _crossed_part(key: FeatureColumn | str, features: Features) -> tf.SparseTensor:
    if isinstance(key, str):
        part = padding.to_sparse(get_feature(features, key))
    elif isinstance(key, ONE_ID_PER_VALUE):  # Sparse first: an unknown value is crossed as -1.
        part = _value_ids(key, padding.to_sparse(get_feature(features, key.key)))
    else:
        ids, weights = categorical_ids(key, features)
        if weights is not None:
            raise UsageError(f"crossed_column cannot cross the weighted column {key.name!r}.")
        part = ids if isinstance(ids, tf.SparseTensor) else padding.to_sparse(ids)
    if part.shape.rank == 2:
        return part
    return tf.sparse.reshape(part, [part.dense_shape[0], tf.reduce_prod(part.dense_shape[1:])])


def leaves(column: FeatureColumn) -> Iterator[FeatureColumn | str]:
    """The keys and columns that a crossed column crosses, through any that it nests."""
    for key in column.keys:
        yield from leaves(key) if isinstance(key, column_types.Crossed) else [key]

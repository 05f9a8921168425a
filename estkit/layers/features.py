"""Feature tensors, fetched from their dict and checked."""

from __future__ import annotations

import tensorflow as tf

from estkit.base import Feature, Features
from estkit.errors import UsageError, suggestion


def get_feature(features: Features, key: str) -> Feature:
    """A dense, sparse or ragged tensor with a batch axis."""
    if key not in features:
        known = suggestion(key, map(str, features))
        raise UsageError(f"Feature {key!r} is not in the features dictionary. {known}")
    feature = features[key]
    if not isinstance(feature, tf.SparseTensor | tf.RaggedTensor):
        feature = tf.convert_to_tensor(feature)
    if feature.shape.rank == 0:
        raise UsageError(f"Feature {key!r} is a scalar. Batch the dataset in the input_fn.")
    return feature

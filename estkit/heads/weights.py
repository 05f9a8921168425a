"""Example weights, read from the features."""

from __future__ import annotations

import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features
from estkit.errors import UsageError, suggestion
from estkit.heads import tensors
from estkit.runtime import padding


class WeightColumn:
    """A feature that weighs the examples, given by its name or as a `numeric_column`."""

    def __init__(self, column: str | FeatureColumn) -> None:
        if not isinstance(column, str) and not hasattr(column, "normalizer_fn"):
            raise TypeError(
                "weight_column must be a feature's name or a numeric_column, "
                f"not {type(column).__name__}."
            )
        self.key: str = column if isinstance(column, str) else column.key
        self._normalizer_fn = getattr(column, "normalizer_fn", None)

    def feature(self, features: Features) -> Feature:
        """The weights as the input_fn gave them."""
        if self.key not in features:
            raise UsageError(
                f"weight_column {self.key!r} is not among the features. "
                f"{suggestion(self.key, map(str, features))}"
            )
        return tensors.as_tensor(features[self.key])

    def weights(self, features: Features, logits: tf.Tensor, width: int) -> tf.Tensor:
        """Float32 weights that broadcast against losses of shape [batch, ..., width]."""
        what = f"weight_column {self.key!r}"
        weights = self.feature(features)
        if weights.dtype == tf.string:
            raise UsageError(f"{what} holds strings. Parse them to numbers in the input_fn.")
        if self._normalizer_fn is not None:
            weights = self._normalizer_fn(weights)
        weights = padding.to_padded(tf.cast(weights, tf.float32))

        shape = weights.shape
        if shape.rank == 0:
            return weights
        fix = "Feed one weight for each example, or for each row of logits."
        if shape.rank == 1 or (shape.rank == 2 and shape[1] == 1):
            inner_axes = logits.shape.rank - 2
            one_row_each = logits[(slice(None), *[0] * inner_axes)] if inner_axes else logits
            weights = tensors.aligned(weights, one_row_each, 1, what, fix)
            return weights[(..., *[tf.newaxis] * inner_axes)] if inner_axes else weights
        is_per_output = shape.rank == logits.shape.rank and shape[-1] == width
        return tensors.aligned(weights, logits, width if is_per_output else 1, what, fix)

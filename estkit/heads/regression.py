"""The heads that predict numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn, MetricOps, Predictions
from estkit.errors import UsageError
from estkit.heads import losses, metrics, signatures, tensors
from estkit.heads.single import SingleHead
from estkit.runtime import padding

InverseLink = Callable[[tf.Tensor], tf.Tensor]


class NumericHead(SingleHead):
    """What the heads for numbers share. Each of a label's values has a loss of its own."""

    _LABEL_RANGE: ClassVar[tuple[float, float]] = (tf.float32.min, tf.float32.max)
    _LABEL_RULE = "Labels must be finite numbers. Drop the examples that have no label."

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        loss_fn: losses.LossFn | None = None,
        inverse_link_fn: InverseLink | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(label_dimension, int | np.integer) or label_dimension < 1:
            raise UsageError(
                f"label_dimension must be a positive integer, not {label_dimension!r}."
            )
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._label_dimension, self._inverse_link_fn = int(label_dimension), inverse_link_fn

    @property
    def _losses_per_row(self) -> int:
        return self._label_dimension

    def _targets(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        if labels.dtype == tf.string:
            raise UsageError(
                "The labels are strings, but this head predicts numbers. "
                "Parse them in the input_fn, or use a classification head."
            )
        labels = padding.to_padded(tf.cast(labels, tf.float32))
        fix = "Set the head's label_dimension to the number of values in each label."
        labels = tensors.aligned(labels, logits, self._label_dimension, "labels", fix)
        return tensors.within(labels, *self._LABEL_RANGE, self._LABEL_RULE)

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        if self._inverse_link_fn is None:
            return {"predictions": logits}
        return {"predictions": self._inverse_link_fn(logits), "logits": logits}

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        return {"regression": signatures.RegressionSignature(predictions["predictions"])}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        predicted = self._outputs(logits)["predictions"]
        error = tf.cast(predicted, tf.float64) - tf.cast(targets, tf.float64)
        values = {
            "label/mean": targets,
            "prediction/mean": predicted,
            "mae": tf.abs(error),
            "rmse": tf.square(error),
        }
        return metrics.means(values, weights, lambda mean: {**mean, "rmse": tf.sqrt(mean["rmse"])})


class RegressionHead(NumericHead):
    """Squared error on `label_dimension` logits.

    With `inverse_link_fn` the prediction is that function of the logits; the loss is still taken
    on the logits, so give a `loss_fn` to match. The other arguments are as for `BinaryClassHead`.

    >>> float(RegressionHead().loss(tf.constant([1.0, 3.0]), tf.zeros([2, 1])))
    5.0
    """

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.math.squared_difference(logits, targets)


class PoissonRegressionHead(NumericHead):
    """Predicts counts as exp(logits). `compute_full_loss` adds the loss's constant term."""

    _LABEL_RANGE = (0.0, tf.float32.max)
    _LABEL_RULE = "Labels must be counts, from 0 up. For other numbers use RegressionHead."

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: str | FeatureColumn | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, tf.exp, name)
        self._compute_full_loss = compute_full_loss

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_poisson_loss(targets, logits, self._compute_full_loss)


class LogisticRegressionHead(NumericHead):
    """Predicts a proportion as sigmoid(logits)."""

    _LABEL_RANGE = (0.0, 1.0)
    _LABEL_RULE = "Labels must be from 0 to 1. For other numbers use RegressionHead."

    def __init__(
        self,
        weight_column: str | FeatureColumn | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, tf.sigmoid, name)

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return losses.sigmoid_cross_entropy(targets, logits)

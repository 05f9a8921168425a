"""The head of a numeric label, which takes labels and gives predictions in the label's own unit."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit.base import Feature, MetricOps, Predictions
from estkit.heads import losses, quantile, signatures
from estkit.heads.single import SingleHead
from estkit.pipeline.tasks._losses import Loss, huber
from estkit.pipeline.tasks._quantiles import EXPECTILES, sides, uncalibrated
from estkit.targets.base import Decision

# In standard deviations. Beyond it, a label pulls no harder on an expectile.
_FARTHEST_PULL = 2.0


class NumberHead(SingleHead):
    """It has a logit for each of the label's numbers and, for quantiles, two distances for each.

    With `training`, the loss has no unit, and leaves out the rows with a wild label.
    """

    def __init__(self, loss: Loss, decision: Decision, weights: str | None, training: bool) -> None:
        self._loss, self._width, self._training = loss, len(loss.mean), training
        self._quantiles = decision.quantiles
        self._calibration = decision.calibration or [list(map(uncalibrated, self._quantiles))]
        dimension = self._width * (3 if self._quantiles else 1)
        super().__init__(dimension, weights, losses.DEFAULT_REDUCTION, None, None)

    def is_tame(self, labels: tf.Tensor) -> tf.Tensor:
        """For each row, as [batch, 1]."""
        return tf.reduce_all(self._loss.is_tame(labels), -1, keepdims=True)

    def training_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Shaped as the labels."""
        loss, is_tame, centres = self._loss, self.is_tame(labels), self._centres(logits)
        labels = tf.where(is_tame, labels, loss.mean)  # Or a gradient could be infinity times 0.
        errors = loss.training_errors(labels, centres)
        if self._quantiles:
            # The prediction must not bend to make up for a distance.
            residuals = loss.warp(labels) - loss.warp(loss.predicted(tf.stop_gradient(centres)))
            gaps = (residuals / loss.warped_scale)[..., None] - self._distances(logits)
            shares = tf.where(gaps > 0, EXPECTILES, 1 - EXPECTILES)
            errors += tf.reduce_sum(shares * huber(gaps, _FARTHEST_PULL), -1)
        return errors * tf.cast(is_tame, tf.float64)

    @property
    def _losses_per_row(self) -> int:
        return self._width

    def _targets(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        return labels

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        if self._training:
            return tf.cast(self.training_losses(targets, logits), tf.float32)
        return tf.cast(self._loss.errors(targets, self._centres(logits)), tf.float32)

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        loss, predicted = self._loss, self._loss.predicted(self._centres(logits))
        if not self._quantiles:
            return {"predictions": predicted, "logits": logits}
        distances = self._distances(logits) * loss.warped_scale[:, None]
        stretches, shifts = np.moveaxis(np.array(self._calibration), -1, 0)
        steps = tf.gather(distances, sides(self._quantiles), axis=2) * stretches + shifts
        quantiles = quantile.in_order(loss.unwarp(loss.warp(predicted)[..., None] + steps))
        return {
            "predictions": predicted,
            "logits": logits,
            "distances": distances,
            "quantiles": quantiles,
        }

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        return {}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        if not self._quantiles:
            return {}
        predicted = self._outputs(logits)["quantiles"]
        return quantile.quantile_metrics(targets, predicted, self._quantiles, weights)

    def _centres(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.cast(logits[:, : self._width], tf.float64)

    def _distances(self, logits: tf.Tensor) -> tf.Tensor:
        """[batch, numbers, 2]"""
        return tf.reshape(tf.cast(logits[:, self._width :], tf.float64), [-1, self._width, 2])

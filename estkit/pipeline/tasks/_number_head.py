"""The head of a numeric label, which takes labels and gives predictions in the label's own unit."""

from __future__ import annotations

import statistics

import numpy as np
import tensorflow as tf

from estkit.base import Feature, MetricOps, Predictions
from estkit.heads import losses, quantile, signatures
from estkit.heads.single import SingleHead
from estkit.pipeline.tasks._losses import Loss
from estkit.targets.base import Decision

# Without it, the quantiles' loss would be about a fifth of the squared error's at the start.
_QUANTILE_WEIGHT = 2.0


class NumberHead(SingleHead):
    """It has a logit for each of the label's numbers, and as many again for each quantile.

    Those of a quantile give its distance from the prediction, so it gains from all that the first
    logits learn. With `training`, the loss has no unit, and leaves out rows with a wild label.
    """

    def __init__(self, loss: Loss, decision: Decision, weights: str | None, training: bool) -> None:
        self._loss, self._width, self._training = loss, len(loss.mean), training
        self._quantiles, self._shifts = decision.quantiles, np.array(decision.shifts or 0.0)
        dimension = self._width * (1 + len(self._quantiles))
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
            # The prediction must not bend to make up for a quantile.
            warped = self._warped_quantiles(tf.stop_gradient(centres), logits)
            pinball = quantile.pinball(loss.warp(labels), warped, self._quantiles)
            errors += pinball * (_QUANTILE_WEIGHT / loss.warped_scale)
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
        centres = self._centres(logits)
        outputs: Predictions = {"predictions": self._loss.predicted(centres), "logits": logits}
        if self._quantiles:
            # Calibration saw them sorted, and its shifts may make them cross again.
            shifted = quantile.in_order(self._warped_quantiles(centres, logits)) + self._shifts
            outputs["quantiles"] = quantile.in_order(self._loss.unwarp(shifted))
        return outputs

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        return {}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        if not self._quantiles:
            return {}
        predicted = self._outputs(logits)["quantiles"]
        return quantile.quantile_metrics(targets, predicted, self._quantiles, weights)

    def _centres(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.cast(logits[:, : self._width], tf.float64)

    def _warped_quantiles(self, centres: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """[batch, numbers, quantiles]. Logits of 0 give those of a bell curve."""
        loss, starts = self._loss, list(map(statistics.NormalDist().inv_cdf, self._quantiles))
        own = quantile.by_quantile(tf.cast(logits[:, self._width :], tf.float64), self._quantiles)
        distances = (own + np.array(starts)) * loss.warped_scale[:, None]
        return loss.warp(loss.predicted(centres))[..., None] + distances

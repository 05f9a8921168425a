"""A number."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit import data, heads
from estkit.columns.graph import Arrays
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.scoring.metrics import Totals
from estkit.pipeline.scoring.outcomes import Outcomes, RegressionOutcomes
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs, Task
from estkit.targets import LabelItems


@TASKS.add
class RegressionTask(Task):
    name = "regression"
    reads = data.Task.REGRESSION
    label_spec = tf.TensorSpec([None], tf.float64)
    selection_metric = "rmse"
    headline_metrics = ("rmse", "mae", "average_loss")

    def targets(self, labels: tf.Tensor, encoding: Encoding) -> tf.Tensor:
        """Centred first, so that float32 loses no digit that tells labels apart."""
        return tf.cast(labels - encoding.label_mean, tf.float32)

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        """The network works in standard deviations; only the training loss stays in that unit."""
        scale = encoding.label_scale
        unit = scale if training else 1.0
        return heads.RegressionHead(
            weight_column=self.weight_key,
            loss_fn=lambda labels, logits: tf.square((labels - logits * scale) / unit),
            inverse_link_fn=lambda logits: logits * scale,
        )

    def totals(self, outputs: Arrays, labels: LabelItems) -> list[Totals]:
        return self.outcomes(outputs, labels).totals()

    def baseline_logits(self, totals: np.ndarray, weight: float, encoding: Encoding) -> np.ndarray:
        return (self.target.baseline(totals, weight) - encoding.label_mean) / encoding.label_scale

    def outcomes(self, outputs: Arrays, labels: LabelItems) -> Outcomes:
        predicted = outputs["prediction"].astype(np.float64)
        return RegressionOutcomes(labels.rows, labels.weights, labels.values, predicted)

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        number = tf.cast(predictions["predictions"][:, 0], tf.float64) + encoding.label_mean
        return {"prediction": number if encoding.label_float64 else tf.cast(number, tf.float32)}

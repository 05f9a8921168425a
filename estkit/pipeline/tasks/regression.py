"""A number."""

from __future__ import annotations

from typing import final

import tensorflow as tf

from estkit import data, heads
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs, Task


@final
@TASKS.add
class Regression(Task):
    name = "regression"
    reads = data.Task.REGRESSION
    selection_metric = "rmse"
    headline_metrics = ("rmse", "mae", "average_loss")

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        """The network works in standard deviations; only the training loss stays in that unit."""
        mean, scale = encoding.label_mean, encoding.label_scale
        unit = scale if training else 1.0
        return heads.RegressionHead(
            weight_column=self.weight_key,
            loss_fn=lambda labels, logits: tf.square((labels - mean - logits * scale) / unit),
            inverse_link_fn=lambda logits: logits * scale + mean,
        )

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        return {"prediction": predictions["predictions"][:, 0]}

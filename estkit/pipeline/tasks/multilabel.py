"""Any number of classes."""

from __future__ import annotations

from typing import Any, final

import tensorflow as tf

from estkit import data, heads
from estkit.arrays import sequence_spec
from estkit.heads.metrics import MetricOps
from estkit.padding import padding_value
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs, Scored
from estkit.pipeline.tasks._classes import ClassTask, brier_score


@final
@TASKS.add
class Multilabel(ClassTask):
    name = "multilabel"
    reads = data.Task.MULTILABEL
    label_spec = sequence_spec(tf.int64)

    def targets(self, labels: tf.Tensor, encoding: Encoding) -> tf.Tensor:
        return tf.reduce_max(tf.one_hot(labels, len(self.label.classes)), axis=1)

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        return heads.MultiLabelHead(len(self.label.classes), self.weight_key)

    def metrics(self, batch: Scored, encoding: Encoding) -> MetricOps:
        return brier_score(batch.predictions["probabilities"], batch.targets, batch.weights)

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        """`prediction` has the labels above one half, likeliest first."""
        probabilities = predictions["probabilities"]
        most = tf.reduce_max(tf.reduce_sum(tf.cast(probabilities > 0.5, tf.int32), axis=1))
        top, ids = tf.math.top_k(probabilities, tf.maximum(most, 1))
        labels = tf.where(top > 0.5, tf.gather(self.label.classes, ids), padding_value(tf.string))
        return {"probabilities": probabilities, "prediction": labels}

    def readable(self, outputs: dict[str, Any]) -> dict[str, Any]:
        labels = [int(name) if self.label.integer else name for name in outputs["prediction"]]
        return {**super().readable(outputs), "prediction": labels}

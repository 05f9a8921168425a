"""What the tasks that predict classes share."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.heads import Head
from estkit.heads.metrics import MetricOps
from estkit.models.parts import classifier_head
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.result import CONFUSION
from estkit.pipeline.tasks._base import Outputs, Scored, Task

BRIER = "brier_score"
_MAX_CONFUSION_CLASSES = 1000


class ClassTask(Task):
    # Log loss turns up, on a few confident mistakes, while accuracy is still rising; and accuracy
    # itself is too coarse on a small validation set.
    selection_metric = BRIER
    headline_metrics = ("accuracy", "auc", "micro_f1", "macro_f1", "average_loss", BRIER)

    def readable(self, outputs: dict[str, Any]) -> dict[str, Any]:
        return {
            "prediction": outputs["prediction"],
            "probabilities": self._by_class(outputs["probabilities"]),
        }

    def _by_class(self, probabilities: list[Any]) -> Any:
        return {c: round(p, 6) for c, p in zip(self.label.classes, probabilities, strict=True)}


class OneClassTask(ClassTask):
    """Each row, or each step, has exactly one class."""

    label_spec = tf.TensorSpec([None], tf.int64)

    def strata(self, labels: pa.Array) -> np.ndarray:
        return super().strata(labels) if self.per_step else labels.to_numpy()

    def head(self, encoding: Encoding, training: bool) -> Head:
        return classifier_head(len(self.label.classes), self.weight_key)

    def metrics(self, batch: Scored, encoding: Encoding) -> MetricOps:
        truth, rows = _without_padding(batch.targets)
        expected = tf.one_hot(truth, len(self.label.classes))
        return brier_score(
            batch.predictions["probabilities"], expected, tf.gather(batch.weights, rows)
        )

    def final_metrics(self, batch: Scored) -> MetricOps:
        """Counts of each true class (a row) that was predicted to be each class."""
        classes = len(self.label.classes)
        if classes > _MAX_CONFUSION_CLASSES:
            return {}
        truth, _ = _without_padding(batch.targets)
        predicted = tf.argmax(batch.predictions["probabilities"], axis=1)
        counts = tf.compat.v1.get_local_variable(
            CONFUSION, [classes, classes], tf.int64, tf.zeros_initializer()
        )
        update = counts.scatter_nd_add(tf.stack([truth, predicted], axis=1), tf.ones_like(truth))
        return {CONFUSION: (tf.identity(counts), update.op)}

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        classes = self.label.classes
        names = tf.constant(list(map(int, classes)), tf.int64) if self.label.integer else classes
        return {
            "probabilities": predictions["probabilities"],
            "prediction": tf.gather(names, predictions["class_ids"][..., 0]),
        }


def brier_score(probabilities: tf.Tensor, expected: tf.Tensor, weights: tf.Tensor) -> MetricOps:
    errors = tf.reduce_sum(tf.square(probabilities - expected), axis=1)
    return {BRIER: tf.compat.v1.metrics.mean(errors, weights)}


def _without_padding(targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The real labels, as flat as a sequential head's predictions are in EVAL, and their rows."""
    places = tf.where(targets >= 0)
    return tf.gather_nd(targets, places), places[:, 0]

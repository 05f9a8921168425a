"""What the tasks that predict classes share."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit import heads
from estkit.columns.graph import Arrays
from estkit.formats.files import Json
from estkit.heads.metrics import MetricOps
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.scoring.outcomes import OneClass, Outcomes
from estkit.pipeline.store.result import CONFUSION
from estkit.pipeline.tasks._base import Outputs, Scored, Task
from estkit.targets import LabelItems
from estkit.targets.classification import ClassTarget

BRIER = "brier_score"
_MAX_CONFUSION_CLASSES = 1000


class ClassTask(Task):
    # Log loss turns up, on a few confident mistakes, while accuracy is still rising; and accuracy
    # itself is too coarse on a small validation set.
    selection_metric = BRIER
    target: ClassTarget

    @property
    def positive(self) -> int | None:
        return self.target.positive

    @property
    def takes_threshold(self) -> bool:
        return self.target.takes_threshold

    def readable(self, outputs: Json) -> Json:
        return self.target.readable(outputs)

    def decided(self, outputs: Json) -> Json:
        return self.target.decided(outputs)


class OneClassTask(ClassTask):
    """Each row, or each step, has exactly one class."""

    label_spec = tf.TensorSpec([None], tf.int64)
    headline_metrics: tuple[str, ...] = (
        *("accuracy", "auc", "precision", "recall", "f1", "macro_f1"),
        *("average_loss", BRIER),
    )

    def stated_decision(self) -> Json:
        if self.positive is None:
            return {}
        name = self.target.written(self.label.classes[self.positive])
        return {"positive_label": name, **super().stated_decision()}

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        if self.positive is None:
            return heads.MultiClassHead(len(self.label.classes), self.weight_key)
        threshold = self.decision.threshold
        return heads.BinaryClassHead(
            self.weight_key, positive_class=self.positive, decision_threshold=threshold
        )

    def metrics(self, batch: Scored, encoding: Encoding) -> MetricOps:
        truth, rows = _without_padding(batch.targets)
        weights = tf.gather(batch.weights, rows)
        expected = tf.one_hot(truth, len(self.label.classes))
        probabilities = batch.predictions["probabilities"]
        if self.positive is None:
            return brier_score(probabilities, expected, weights)
        only = slice(None), slice(self.positive, self.positive + 1)
        return brier_score(probabilities[only], expected[only], weights)

    def final_metrics(self, batch: Scored) -> MetricOps:
        """Counts of each true class (a row) that was predicted to be each class."""
        classes = len(self.label.classes)
        if classes > _MAX_CONFUSION_CLASSES:
            return {}
        truth, _ = _without_padding(batch.targets)
        predicted = self.predicted_ids(batch)
        counts = tf.compat.v1.get_local_variable(
            CONFUSION, [classes, classes], tf.int64, tf.zeros_initializer()
        )
        update = counts.scatter_nd_add(tf.stack([truth, predicted], axis=1), tf.ones_like(truth))
        return {CONFUSION: (tf.identity(counts), update.op)}

    def predicted_ids(self, batch: Scored) -> tf.Tensor:
        """The class of each row, or of each real step."""
        return batch.predictions["class_ids"][:, 0]

    def baseline_logits(self, totals: np.ndarray, weight: float, encoding: Encoding) -> np.ndarray:
        logits = np.log(self.target.baseline(totals, weight))
        return logits if self.positive is None else np.diff(logits)

    def outcomes(self, outputs: Arrays, labels: LabelItems) -> Outcomes:
        probabilities = outputs["probabilities"]
        predicted = self.target.ids(probabilities)
        return OneClass(
            labels.rows, labels.weights, labels.values, predicted, probabilities, self.positive
        )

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

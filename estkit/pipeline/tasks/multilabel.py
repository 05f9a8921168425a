"""Any number of classes."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit import data, heads
from estkit.columns.graph import Arrays, sequence_spec
from estkit.formats.arrays import padding_value
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.scoring.metrics import Totals
from estkit.pipeline.scoring.outcomes import MultiLabelOutcomes, Outcomes
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs
from estkit.pipeline.tasks._classes import BRIER, ClassTask
from estkit.targets import LabelItems


@TASKS.add
class MultilabelTask(ClassTask):
    name = "multilabel"
    reads = data.Task.MULTILABEL
    label_spec = sequence_spec(tf.int64)
    headline_metrics = ("micro_f1", "macro_f1", "auc", "average_loss", BRIER)

    def targets(self, labels: tf.Tensor, encoding: Encoding) -> tf.Tensor:
        return tf.reduce_max(tf.one_hot(labels, len(self.label.classes)), axis=1)

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        return heads.MultiLabelHead(
            len(self.label.classes), self.weight_key, decision_threshold=self.decision.threshold
        )

    def totals(self, outputs: Arrays, labels: LabelItems) -> list[Totals]:
        return self.outcomes(outputs, labels).totals()

    def baseline_logits(self, totals: np.ndarray, weight: float, encoding: Encoding) -> np.ndarray:
        shares = self.target.baseline(totals, weight)
        return np.log(shares / (1 - shares))

    def outcomes(self, outputs: Arrays, labels: LabelItems) -> Outcomes:
        probabilities = self.scored_probabilities(outputs)
        return MultiLabelOutcomes.of(labels, probabilities, self.decision.threshold)

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        """`prediction` has the labels above the threshold, likeliest first."""
        probabilities, threshold = predictions["probabilities"], self.decision.threshold
        most = tf.reduce_max(tf.reduce_sum(tf.cast(probabilities > threshold, tf.int32), axis=1))
        top, ids = tf.math.top_k(probabilities, tf.maximum(most, 1))
        names = tf.gather(self.label.classes, ids)
        labels = tf.where(top > threshold, names, padding_value(tf.string))
        return {"probabilities": probabilities, "prediction": labels}

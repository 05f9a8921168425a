"""The head for a choice between two classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features, MetricOps, Predictions
from estkit.heads import auc, losses, metrics, signatures, tensors
from estkit.heads.classes import Classes, ClassWeights, class_predictions
from estkit.heads.single import SingleHead


class BinaryClassHead(SingleHead):
    """Sigmoid cross-entropy on one logit.

    Args:
        weight_column: The feature that weighs each example: its name, or a `numeric_column`.
        thresholds: Further probabilities at which to report accuracy, precision and recall.
        label_vocabulary: The names of class 0 and class 1.
        loss_reduction: How the weighted losses of a batch become one number.
        loss_fn: `(labels, logits[, features])` to unreduced losses, in place of the default.
        name: Appended to the keys of metrics and summaries. `MultiHead` needs it.
        class_weights: Factors for each class's loss, as a list or as a dict by id or name.
        classes_for_class_based_metrics: Classes that get their own precision, recall and F1.
        positive_class: The class, by id or name, that precision, recall and the like describe.
            The logit and the order of `probabilities` do not depend on it.
        decision_threshold: That class is predicted where its probability is above this.

    >>> head = BinaryClassHead(label_vocabulary=["ham", "spam"])
    >>> head.predictions(tf.constant([[-2.0], [3.0]]))["classes"].numpy().tolist()
    [[b'ham'], [b'spam']]
    """

    def __init__(
        self,
        weight_column: str | FeatureColumn | None = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        loss_fn: losses.LossFn | None = None,
        name: str | None = None,
        *,
        class_weights: ClassWeights | None = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        positive_class: int | str = 1,
        decision_threshold: float = 0.5,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._thresholds = metrics.checked_thresholds(thresholds)
        self._classes = Classes(2, label_vocabulary)
        self._class_weights = self._classes.weights(class_weights)
        self._reported = self._classes.reported(classes_for_class_based_metrics)
        self._positive = self._classes.id_of(positive_class, "positive_class")
        self._cutoff = metrics.threshold_logit(decision_threshold)

    def _targets(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        labels = self._classes.one_per_row(labels, logits)
        if labels.dtype.is_floating:
            message = "Labels must be from 0 to 1. Use 0 for one class and 1 for the other."
            return tensors.within(tf.cast(labels, tf.float32), 0, 1, message)
        ids = self._classes.ids(labels)
        return ids if self._loss_fn is None else tf.cast(ids, tf.float32)

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return losses.sigmoid_cross_entropy(targets, logits)

    def _losses(self, targets: tf.Tensor, logits: tf.Tensor, features: Features) -> tf.Tensor:
        unweighted = super()._losses(targets, logits, features)
        if self._class_weights is None:
            return unweighted
        negative, positive = self._class_weights
        return unweighted * (negative + (positive - negative) * tf.cast(targets, tf.float32))

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        class_logits = tf.concat([tf.zeros_like(logits), logits], -1)
        return {
            "logits": logits,
            "logistic": tf.sigmoid(logits),
            **class_predictions(self._classes, class_logits, self._predicted_ids(logits)),
        }

    def _predicted_ids(self, logits: tf.Tensor) -> tf.Tensor:
        is_class_1 = logits > self._cutoff if self._positive else logits >= -self._cutoff
        return tf.cast(is_class_1, tf.int64)

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        return {
            "classification": signatures.ClassificationSignature(
                predictions["probabilities"], predictions["all_classes"]
            ),
            "regression": signatures.RegressionSignature(predictions["logistic"]),
        }

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        predicted = self._predicted_ids(logits)
        is_right = tf.equal(targets, tf.cast(predicted, targets.dtype))
        counts = metrics.counts_from_ids(tf.cast(targets > 0, tf.int64), predicted, weights, 2)
        if not self._positive:
            targets, logits = 1 - targets, -logits
        probabilities = tf.sigmoid(logits)
        values = {"accuracy": is_right, "label/mean": targets, "prediction/mean": probabilities}
        ops = metrics.means(values, weights, _with_baseline)
        ops |= auc.areas(targets > 0, logits, weights)
        keys = {"": self._positive} | {f"/{name}": index for name, index in self._reported.items()}
        ops |= metrics.class_scores(counts, keys, skip_absent_classes=True)
        for threshold in self._thresholds:
            ops |= metrics.at_threshold(threshold, targets, probabilities, weights)
        return ops


def _with_baseline(means: metrics.Scalars) -> metrics.Scalars:
    positive_share = means["label/mean"]
    return {**means, "accuracy_baseline": tf.maximum(positive_share, 1 - positive_share)}

"""The head for a choice of one among three or more classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn, Features, MetricOps, Predictions
from estkit.errors import UsageError
from estkit.heads import losses, metrics, signatures
from estkit.heads.classes import Classes, ClassWeights, class_predictions
from estkit.heads.single import SingleHead


class MultiClassHead(SingleHead):
    """Softmax cross-entropy on `n_classes` logits.

    `top_k`, one number or several, adds the metric `top_<k>_accuracy`. The other arguments are
    as for `BinaryClassHead`.

    >>> round(float(MultiClassHead(4).loss(tf.constant([2]), tf.zeros([1, 4]))), 3)  # log(4)
    1.386
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: str | FeatureColumn | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        loss_fn: losses.LossFn | None = None,
        name: str | None = None,
        *,
        class_weights: ClassWeights | None = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        top_k: int | Iterable[int] = (),
    ) -> None:
        if not isinstance(n_classes, int | np.integer) or n_classes <= 2:
            raise UsageError(
                f"n_classes must be an integer above 2, not {n_classes!r}. "
                "For two classes use BinaryClassHead."
            )
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._classes = Classes(n_classes, label_vocabulary)
        self._class_weights = self._classes.weights(class_weights)
        self._reported = self._classes.reported(classes_for_class_based_metrics)
        self._top_k = tuple(top_k) if isinstance(top_k, Iterable) else (top_k,)
        if not all(isinstance(k, int | np.integer) and 1 <= k <= n_classes for k in self._top_k):
            raise UsageError(f"top_k must hold integers from 1 to {n_classes}. Given: {top_k!r}.")

    def _targets(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        return self._classes.ids(self._classes.one_per_row(labels, logits))

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        # The raw op, because tf.nn's wrapper would check the shapes a second time.
        rows = logits if logits.shape.rank == 2 else tf.reshape(logits, [-1, self._classes.count])
        flat, _ = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
            features=rows, labels=tf.reshape(targets, [-1])
        )
        return tf.reshape(flat, tf.shape(targets))

    def _losses(self, targets: tf.Tensor, logits: tf.Tensor, features: Features) -> tf.Tensor:
        unweighted = super()._losses(targets, logits, features)
        if self._class_weights is None:
            return unweighted
        return unweighted * tf.gather(tf.constant(self._class_weights), targets)

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        return {"logits": logits, **class_predictions(self._classes, logits)}

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        scores, classes = predictions["probabilities"], predictions["all_classes"]
        return {"classification": signatures.ClassificationSignature(scores, classes)}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        predicted = tf.expand_dims(tf.argmax(logits, -1), -1)
        hits = {"accuracy": tf.equal(targets, predicted)}
        if self._top_k:
            # Not in_top_k, which counts every tie as a hit and so rewards constant logits.
            best = tf.cast(tf.math.top_k(logits, max(self._top_k)).indices, tf.int64)
            is_label = tf.equal(best, targets)
            for k in self._top_k:
                hits[f"top_{k}_accuracy"] = tf.reduce_any(is_label[:, :k], -1, keepdims=True)
        counts = metrics.counts_from_ids(targets, predicted, weights, self._classes.count)
        keys = {f"/{name}": index for name, index in self._reported.items()}
        scores = metrics.class_scores(counts, keys, skip_absent_classes=True)
        return metrics.means(hits, weights) | scores

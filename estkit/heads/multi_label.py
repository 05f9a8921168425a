"""The head for examples that each belong to any number of classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn, MetricOps, Predictions
from estkit.errors import UsageError
from estkit.heads import auc, losses, metrics, signatures, tensors
from estkit.heads.classes import Classes, ClassWeights, for_each_row
from estkit.heads.single import SingleHead
from estkit.runtime import padding


class MultiLabelHead(SingleHead):
    """Sigmoid cross-entropy on each of `n_classes` logits, averaged over the classes.

    Labels are a dense multi-hot tensor, sparse or ragged lists of ids or names, or dense lists
    of names padded with "". The arguments are as for `BinaryClassHead`.

    >>> head = MultiLabelHead(2)
    >>> head.predictions(tf.zeros([1, 2]))["probabilities"].numpy().tolist()
    [[0.5, 0.5]]
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: str | FeatureColumn | None = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = losses.DEFAULT_REDUCTION,
        loss_fn: losses.LossFn | None = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        name: str | None = None,
        *,
        class_weights: ClassWeights | None = None,
        decision_threshold: float = 0.5,
    ) -> None:
        if not isinstance(n_classes, int | np.integer) or n_classes < 2:
            raise UsageError(
                f"n_classes must be an integer above 1, not {n_classes!r}. "
                "For a single yes or no use BinaryClassHead."
            )
        if loss_fn is not None and class_weights is not None:
            raise UsageError(
                "class_weights cannot weigh the result of loss_fn, which has one loss for all the "
                "classes. Weigh the classes inside loss_fn."
            )
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._thresholds = metrics.checked_thresholds(thresholds)
        self._classes = Classes(n_classes, label_vocabulary)
        self._class_weights = self._classes.weights(class_weights)
        self._reported = self._classes.reported(classes_for_class_based_metrics)
        self._cutoff = metrics.threshold_logit(decision_threshold)

    def _targets(self, labels: Feature, logits: tf.Tensor) -> tf.Tensor:
        fix = "Feed multi-hot rows, or lists of ids as a SparseTensor or a RaggedTensor."
        if isinstance(labels, tf.RaggedTensor):
            labels = labels.to_sparse()
        elif isinstance(labels, tf.Tensor) and labels.dtype == tf.string:
            labels = padding.to_sparse(labels[:, None] if labels.shape.rank == 1 else labels)
        if isinstance(labels, tf.SparseTensor):
            flags = self._multi_hot(labels)
        else:
            flags = tf.cast(labels, tf.float32 if labels.dtype.is_floating else tf.int64)
            flags = tensors.within(flags, 0, 1, f"Dense labels must be from 0 to 1. {fix}")
        return tensors.aligned(flags, logits, self._classes.count, "labels", fix)

    def _multi_hot(self, lists: tf.SparseTensor) -> tf.Tensor:
        ids = self._classes.ids(lists.values)
        places = tf.concat([lists.indices[:, :-1], ids[:, tf.newaxis]], 1)
        shape = tf.concat([lists.dense_shape[:-1], [self._classes.count]], 0)
        return tf.minimum(tf.scatter_nd(places, tf.ones_like(ids), shape), 1)

    def _default_losses(self, targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        by_class = losses.sigmoid_cross_entropy(targets, logits)
        if self._class_weights is not None:
            by_class *= tf.constant(self._class_weights)
        return tf.reduce_mean(by_class, -1, keepdims=True)

    def _outputs(self, logits: tf.Tensor) -> Predictions:
        return {
            "logits": logits,
            "probabilities": tf.sigmoid(logits),
            "classes": for_each_row(self._classes.names(), logits),
        }

    def _example_signatures(self, predictions: Predictions) -> signatures.Outputs:
        scores, classes = predictions["probabilities"], predictions["classes"]
        return {"classification": signatures.ClassificationSignature(scores, classes)}

    def _metrics(self, targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        probabilities, is_positive = tf.sigmoid(logits), targets > 0
        counts = metrics.counts_from_flags(is_positive, logits > self._cutoff, weights)
        keys = {f"/{name}": index for name, index in self._reported.items()}
        ops = metrics.class_scores(counts, keys, skip_absent_classes=False)
        ops |= auc.areas(is_positive, logits, weights)
        for threshold in self._thresholds:
            ops |= metrics.at_threshold(threshold, targets, probabilities, weights)
        for suffix, index in keys.items():
            column = slice(None), slice(index, index + 1)
            own = auc.areas(is_positive[column], logits[column], weights)
            own |= metrics.means({"probability_mean": probabilities[column]}, weights)
            ops |= {key + suffix: pair for key, pair in own.items()}
        return ops

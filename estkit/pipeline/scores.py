"""The metrics that the launcher adds to a head's, and the one that picks the best checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estkit.data import Label, Task

BRIER = "brier_score"
CONFUSION = "confusion_matrix"
MAX_CONFUSION_CLASSES = 1000


def selection_metric(task: Task) -> str:
    """Lower is better.

    For classes this is the Brier score. Log loss turns up, on a few confident mistakes, while
    accuracy is still rising; and accuracy itself is too coarse on a small validation set.
    """
    return "rmse" if task is Task.REGRESSION else BRIER


def metric_ops(
    label: Label,
    targets: tf.Tensor,
    predictions: Mapping[str, tf.Tensor],
    weights: tf.Tensor | None,
    confusion: bool,
) -> dict[str, Any]:
    classes = len(label.classes)
    if weights is None:
        weights = tf.ones(tf.shape(targets)[:1])
    if label.task is Task.MULTILABEL:
        errors = tf.reduce_sum(tf.square(predictions["probabilities"] - targets), axis=1)
        return {BRIER: tf.compat.v1.metrics.mean(errors, weights)}
    present = tf.where(targets >= 0)  # tags are padded with -1
    truth = tf.gather_nd(targets, present)
    probabilities = predictions["probabilities"]  # A sequential head has left the padding out.
    errors = tf.reduce_sum(tf.square(probabilities - tf.one_hot(truth, classes)), axis=1)
    ops = {BRIER: tf.compat.v1.metrics.mean(errors, tf.gather(weights, present[:, 0]))}
    if confusion and classes <= MAX_CONFUSION_CLASSES:
        ops[CONFUSION] = _confusion(truth, tf.argmax(probabilities, axis=1), classes)
    return ops


def _confusion(truth: tf.Tensor, predicted: tf.Tensor, classes: int) -> tuple[tf.Tensor, Any]:
    """Counts with a row for each true class."""
    counts = tf.compat.v1.get_local_variable(
        CONFUSION, [classes, classes], tf.int64, tf.zeros_initializer()
    )
    update = counts.scatter_nd_add(tf.stack([truth, predicted], axis=1), tf.ones_like(truth))
    return tf.identity(counts), update.op

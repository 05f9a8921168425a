"""Areas under the ROC and precision-recall curves, from a histogram of the logits.

Evenly spaced probability thresholds cannot rank scores that are all tiny, as click rates are.
These bins are spaced by the logarithm of the logit's size: 0.00001 wide at a probability of
one half, and 0.0013 wide at a probability of 0.001. Scores in one bin count as tied.
"""

from __future__ import annotations

import math

import tensorflow as tf

from estkit.base import MetricOps
from estkit.heads import metrics

_BINS = 2**17
_STRETCH = 16.0
_LARGEST_LOGIT = 1e4

_ratio = tf.math.divide_no_nan  # Most bins are empty.


def areas(is_positive: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor) -> MetricOps:
    """Metric ops for `auc`, `auc_precision_recall` and `average_precision`."""
    histogram = metrics.totals_variable([2 * _BINS])
    update = tf.raw_ops.ResourceScatterAdd(
        resource=histogram.handle,
        indices=_bins(logits) + _BINS * tf.cast(is_positive, tf.int32),
        updates=tf.broadcast_to(weights, tf.shape(logits)),
    )
    return metrics.reported(histogram, update, _summarise)


def _bins(logits: tf.Tensor) -> tf.Tensor:
    """Bin 0 holds the highest scores."""
    size = tf.math.log1p(tf.minimum(tf.abs(logits), _LARGEST_LOGIT) * _STRETCH)
    offset = tf.sign(logits) * size * (_BINS / 2 / math.log1p(_LARGEST_LOGIT * _STRETCH))
    return tf.clip_by_value(tf.cast(_BINS / 2 - offset, tf.int32), 0, _BINS - 1)


def _summarise(histogram: tf.Tensor) -> metrics.Scalars:
    negatives, positives = tf.split(histogram, 2)
    both = negatives + positives
    positives_above = tf.cumsum(positives, exclusive=True)
    both_above = tf.cumsum(both, exclusive=True)
    all_positives = tf.reduce_sum(positives)

    ordered_pairs = tf.reduce_sum(negatives * (positives_above + positives / 2))
    precision = _ratio(positives_above + positives, both_above + both)
    # Davis and Goadrich's interpolation: within a bin, true positives grow linearly with the
    # number predicted, and precision is integrated along that line.
    slope = _ratio(positives, both)
    intercept = positives_above - slope * both_above
    integral = slope * (positives + intercept * tf.math.log1p(_ratio(both, both_above)))
    return {
        "auc": ordered_pairs / (all_positives * tf.reduce_sum(negatives)),
        "auc_precision_recall": tf.reduce_sum(integral) / all_positives,
        "average_precision": tf.reduce_sum(positives * precision) / all_positives,
    }

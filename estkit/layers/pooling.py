"""One vector for each row of a sequence, from its real steps."""

from __future__ import annotations

import tensorflow as tf

from estkit.errors import UsageError, suggestion

POOLINGS = ("last", "mean", "max")


def pool(
    outputs: tf.Tensor, lengths: tf.Tensor, pooling: str = "last", *, reverse: bool = False
) -> tf.Tensor:
    """Pools [batch, time, width]; an empty row gives zeros.

    For the outputs of a reversed layer, "last" means the step it read last: the first.

    >>> pool(tf.constant([[[1.0], [3.0], [9.0]]]), tf.constant([2]), "mean").numpy().tolist()
    [[2.0]]
    """
    lengths = tf.cast(lengths, tf.int32)
    if reverse and pooling == "last":
        lengths = tf.minimum(lengths, 1)
    return pool_time_major(tf.transpose(outputs, [1, 0, 2]), lengths, pooling)


def pool_time_major(outputs: tf.Tensor, lengths: tf.Tensor, pooling: str) -> tf.Tensor:
    """As `pool`, for [time, batch, width]."""
    if pooling not in POOLINGS:
        raise UsageError(f"Unknown pooling {pooling!r}. {suggestion(pooling, POOLINGS)}")
    with tf.name_scope("pooling"):
        steps, batch = tf.shape(outputs)[0], tf.shape(outputs)[1]
        if pooling == "last":
            rows = tf.cast(tf.where(lengths > 0), tf.int32)
            last = tf.gather_nd(outputs, tf.concat([tf.gather(lengths, rows) - 1, rows], 1))
            return tf.scatter_nd(rows, last, [batch, outputs.shape[2]])
        real = (tf.range(steps)[:, None] < lengths)[:, :, None]
        if pooling == "mean":
            counts = tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
            return tf.reduce_sum(tf.where(real, outputs, 0.0), axis=0) / counts
        largest = tf.reduce_max(tf.where(real, outputs, tf.float32.min), axis=0)
        return tf.where(lengths[:, None] > 0, largest, 0.0)

"""Assertions in one op. `tf.debugging` wraps each in a conditional, which slows a small step."""

from __future__ import annotations

import tensorflow as tf


def check(condition: tf.Tensor, *message: str | tf.Tensor) -> tf.Operation:
    """An op that fails with `message` unless `condition` holds."""
    # Assert would print a backslash before each quote.
    data = [part.replace("'", "`") if isinstance(part, str) else part for part in message]
    return tf.raw_ops.Assert(condition=condition, data=data, summarize=20)


def checked(tensor: tf.Tensor, condition: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """`tensor`, which fails with `message` unless `condition` holds."""
    with tf.control_dependencies([check(condition, *message)]):
        return tf.identity(tensor)

"""From strings to their positions in a list."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf


def lookup(vocabulary: list[str], default: int = -1) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function that gives each value's int32 position. Make it outside any loop of the graph."""
    if not vocabulary:
        return lambda values: tf.fill(tf.shape(values), default)
    entries = tf.lookup.KeyValueTensorInitializer(vocabulary, tf.range(len(vocabulary)))
    return tf.lookup.StaticHashTable(entries, default).lookup

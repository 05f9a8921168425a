"""Two of XLA's own ops, which have no public name."""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow as tf


def read(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`values[index]` in compiled code, without the bounds checks of a gather."""
    start = tf.stack([index, *[0] * (values.shape.rank - 1)])
    size = tf.concat([[1], tf.shape(values)[1:]], 0)
    item = tf.squeeze(_ops().dynamic_slice(values, start, size), 0)
    item.set_shape(values.shape[1:])
    return item


def write(values: tf.Tensor, part: tf.Tensor, *start: Any) -> tf.Tensor:
    """In compiled code, `values` with `part` put in place from the indices `start`."""
    changed = _ops().dynamic_update_slice(values, part, tf.stack(start))
    changed.set_shape(values.shape)
    return changed


def _ops() -> Any:
    """Loaded on first use, since a TensorFlow that is built without XLA lacks them."""
    return importlib.import_module("tensorflow.compiler.tf2xla.python.xla")

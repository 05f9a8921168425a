"""Seeds for randomness that differs in every batch, and that a resumed run draws again."""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from estkit.bridge.graphs import replace_input

v1 = tf.compat.v1

_COLLECTION = ("estkit", "batch_index")  # Not a string, so it stays out of a MetaGraph.
_STEP_BITS = 40


@dataclasses.dataclass
class _Index:
    tensor: tf.Tensor
    stride: int = 1  # The batches in an update, by the counters so far.


def batch_index() -> tf.Tensor:
    """How many batches of the present update came before this one: 0 without accumulation."""
    if v1.executing_eagerly_outside_functions():
        return tf.constant(0, tf.int64)
    with tf.init_scope():
        if not v1.get_collection(_COLLECTION):
            zero = tf.constant(0, tf.int64)
            index = v1.placeholder_with_default(zero, [], "batch_index")
            v1.add_to_collection(_COLLECTION, _Index(index))
        return v1.get_collection(_COLLECTION)[0].tensor


def batch_seed() -> tf.Tensor:
    """An int64 for this batch alone. For an update's first batch it is the global step."""
    return tf.cast(v1.train.get_or_create_global_step(), tf.int64) + batch_index() * 2**_STEP_BITS


def count_batches_with(counter: tf.Variable, steps: int) -> list[tf.Tensor]:
    """Makes `batch_index` follow an optimizer's counter, which runs from 0 to `steps - 1`.

    The forward pass is built before the optimizer is known, so its index is rewired here. Returns
    what must be computed before the counter changes.
    """
    with tf.init_scope():
        indices = v1.get_collection(_COLLECTION)
        for index in indices:
            counted = tf.cast(counter.read_value(), tf.int64) * index.stride
            replace_input(index.tensor.op, index.tensor.op.inputs[0] + counted)
            index.stride *= steps
    return [index.tensor for index in indices]

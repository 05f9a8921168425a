"""Lists of float tensors. Unlike a TensorArray, one is a plain tensor that functions can return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estkit.layers.recurrence.cells import Tensors

_ANY_SHAPE = -1


def empty(size: Any, item_shape: Any = _ANY_SHAPE) -> tf.Tensor:
    return tf.raw_ops.TensorListReserve(
        element_shape=item_shape, num_elements=size, element_dtype=tf.float32
    )


def put(items: tf.Tensor, index: Any, item: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorListSetItem(input_handle=items, index=index, item=item)


def get(items: tf.Tensor, index: Any, item_shape: Any) -> tf.Tensor:
    item = tf.raw_ops.TensorListGetItem(
        input_handle=items, index=index, element_shape=_ANY_SHAPE, element_dtype=tf.float32
    )
    item.set_shape(item_shape)
    return item


def stack(items: tf.Tensor, item_shape: Any) -> tf.Tensor:
    return tf.raw_ops.TensorListStack(
        input_handle=items, element_shape=item_shape, element_dtype=tf.float32
    )


def concat(items: tf.Tensor, item_shape: Any) -> tf.Tensor:
    return tf.raw_ops.TensorListConcatV2(
        input_handle=items, element_shape=item_shape, leading_dims=[], element_dtype=tf.float32
    ).tensor


def loop(
    step: Callable[[tf.Tensor, Tensors], tuple[Tensors, Tensors]],
    start: Tensors,
    results: Sequence[tf.Tensor],
    count: tf.Tensor,
    reverse: bool = False,
) -> tuple[Tensors, Tensors]:
    """Calls `step(index, state)` `count` times, and puts what it gives in the lists `results`."""

    def body(index: tf.Tensor, state: Tensors, results: Tensors) -> tuple[Any, Tensors, Tensors]:
        new_state, items = step(index, state)
        for new, old in zip(new_state, state, strict=True):
            new.set_shape(old.shape)
        results = tuple(put(one, index, item) for one, item in zip(results, items, strict=True))
        return index + (-1 if reverse else 1), new_state, results

    _, state, filled = tf.while_loop(
        lambda index, *_: index >= 0 if reverse else index < count,
        body,
        (count - 1 if reverse else 0, start, tuple(results)),
        parallel_iterations=1,
    )
    return state, filled

"""Lists of float tensors, and loops that fill them.

Unlike a TensorArray, such a list is a plain tensor that functions can return.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from estkit.layers.recurrence.cells import Tensors

_Shape: TypeAlias = Sequence[int | tf.Tensor | None]
_ANY_SHAPE = -1


def empty(size: int | tf.Tensor) -> tf.Tensor:
    """A list with `size` places for `put`."""
    return tf.raw_ops.TensorListReserve(
        element_shape=_ANY_SHAPE, num_elements=size, element_dtype=tf.float32
    )


def put(items: tf.Tensor, index: tf.Tensor, item: tf.Tensor) -> tf.Tensor:
    """The list with `item` at `index`."""
    return tf.raw_ops.TensorListSetItem(input_handle=items, index=index, item=item)


def push(items: tf.Tensor, new: Tensors) -> tf.Tensor:
    """The list with `new` at its end."""
    for item in new:
        items = tf.raw_ops.TensorListPushBack(input_handle=items, tensor=item)
    return items


def pop(items: tf.Tensor, count: int, item_shape: _Shape) -> tuple[tf.Tensor, Tensors]:
    """Undoes a `push` of `count` items. The ops that take them may then reuse their memory."""
    taken, any_shape = [], tf.constant(_ANY_SHAPE)
    for _ in range(count):
        items, item = tf.raw_ops.TensorListPopBack(
            input_handle=items, element_shape=any_shape, element_dtype=tf.float32
        )
        item.set_shape(item_shape)
        taken.append(item)
    return items, tuple(reversed(taken))


def stack(items: tf.Tensor, item_shape: _Shape) -> tf.Tensor:
    """The items along a new first axis."""
    return tf.raw_ops.TensorListStack(
        input_handle=items, element_shape=item_shape, element_dtype=tf.float32
    )


def repeat(
    step: Callable[..., Any], start: Any, count: tf.Tensor, reverse: bool = False, at_once: int = 1
) -> Any:
    """Feeds `step(index, *values)` its own results, for each index below `count`.

    A turn of the loop takes `at_once` steps, so `count` must be a multiple of that.
    """

    def body(index: tf.Tensor, values: Any) -> tuple[tf.Tensor, Any]:
        for _ in range(at_once):
            results = step(index, *values)
            tf.nest.map_structure(lambda new, old: new.set_shape(old.shape), results, values)
            index, values = index + (-1 if reverse else 1), results
        return index, values

    return tf.while_loop(
        lambda index, _: index >= 0 if reverse else index < count,
        body,
        (count - 1 if reverse else 0, start),
        parallel_iterations=1,
    )[1]

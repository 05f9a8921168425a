"""A recurrence as a loop of ordinary ops, with its own backward pass.

Only the product with the recurrent kernel has to wait for the previous step. The other four
(the input's projection, and the gradients of the input and of both kernels) are each done once,
for all steps, outside the loops.

A loop spends three ops a turn on each value that it carries, which is more than a small cell's
arithmetic takes. So all the records go on one stack, and a turn takes two steps.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit.layers.core import affine
from estkit.layers.recurrence import lists
from estkit.layers.recurrence.cells import Cell, Tensors, Weights

_AT_ONCE = 2


def plain(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs alone, from a loop that TensorFlow can differentiate by itself."""
    projected, constants, start = _prepare(cell, _with_ones(inputs), weights)
    return tf.scan(lambda state, x: _step(cell, constants, state, x)[0], projected, start)[0]


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and what `backward` needs."""
    sides = _with_ones(_whole_turns(inputs))
    projected, constants, start = _prepare(cell, sides, weights)

    def step(t: tf.Tensor, state: Tensors, outputs: tf.Tensor, records: tf.Tensor) -> Any:
        state, record = _step(cell, constants, state, tf.gather(projected, t))
        return state, lists.put(outputs, t, state[0]), lists.push(records, record)

    steps = tf.shape(sides)[0]
    carried = start, lists.empty(steps), lists.empty(0)
    _, outputs, records = lists.repeat(step, carried, steps, at_once=_AT_ONCE)
    outputs = _stacked(outputs, inputs, weights.recurrent_kernel.shape[0])
    return outputs[: tf.shape(inputs)[0]], (sides, records)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs' projection, with a row for each input, and of the weights."""
    kernel, start = tf.transpose(weights.recurrent_kernel), _zero_state(cell, inputs, weights)
    (sides, stack), d_outputs = records, _whole_turns(d_outputs)

    def step(t: tf.Tensor, d_state: Tensors, found: Tensors, stack: tf.Tensor) -> Any:
        stack, record = lists.pop(stack, cell.records, start[0].shape)
        d_state = d_state[0] + tf.gather(d_outputs, t), *d_state[1:]
        d_products, d_state = cell.backward(record, d_state)
        found = tuple(lists.put(items, t, d) for items, d in zip(found, d_products, strict=True))
        return cell.with_product(d_state, tf.matmul(d_products[-1], kernel)), found, stack

    steps, real = tf.shape(sides)[0], tf.shape(inputs)[0]
    carried = start, (lists.empty(steps),) * cell.products, stack
    _, found, _ = lists.repeat(step, carried, steps, reverse=True, at_once=_AT_ONCE)
    d_products = [_stacked(items, inputs, weights.kernel.shape[1])[:real] for items in found]
    d_x, d_h = _rows(d_products[0]), _rows(d_products[-1][1:])  # No output precedes the first step.
    d_kernel = tf.matmul(_rows(sides[:real]), d_x, transpose_a=True)
    d_biases = [tf.raw_ops.BiasAddGrad(out_backprop=_rows(d)) for d in d_products[1:]]
    return d_x, Weights(
        d_kernel[:-1],
        tf.matmul(_rows(outputs[:-1]), d_h, transpose_a=True),
        tf.reshape([d_kernel[-1], *d_biases], weights.bias.shape),
    )


def _whole_turns(values: tf.Tensor) -> tf.Tensor:
    padded = tf.pad(values, [[0, -tf.shape(values)[0] % _AT_ONCE], [0, 0], [0, 0]])
    padded.set_shape([None, *values.shape[1:]])
    return padded


def _with_ones(inputs: tf.Tensor) -> tf.Tensor:
    """Appends a column of ones, so that the bias is a row of the kernel and needs no op."""
    return tf.concat([inputs, tf.ones([tf.shape(inputs)[0], tf.shape(inputs)[1], 1])], 2)


def _prepare(cell: Cell, sides: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors, Tensors]:
    biases = tf.reshape(weights.bias, [cell.products, -1])
    projected = tf.matmul(_rows(sides), tf.concat([weights.kernel, biases[:1]], 0))
    projected = tf.reshape(projected, [tf.shape(sides)[0], tf.shape(sides)[1], biases.shape[1]])
    constants = (weights.recurrent_kernel, *tf.unstack(biases)[1:])
    return projected, constants, _zero_state(cell, sides, weights)


def _zero_state(cell: Cell, inputs: tf.Tensor, weights: Weights) -> Tensors:
    return (tf.zeros([tf.shape(inputs)[1], weights.recurrent_kernel.shape[0]]),) * cell.states


def _step(cell: Cell, constants: Tensors, state: Tensors, x: tf.Tensor) -> tuple[Tensors, Tensors]:
    if cell.products == 1:
        products: Tensors = (x + tf.matmul(state[0], *constants),)
    else:
        products = x, affine(state[0], *constants)
    return cell.forward(products, state)


def _stacked(items: tf.Tensor, inputs: tf.Tensor, width: int) -> tf.Tensor:
    stacked = lists.stack(items, [tf.shape(inputs)[1], width])
    stacked.set_shape([None, None, width])
    return stacked


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[2]])

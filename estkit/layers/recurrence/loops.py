"""A recurrence as a loop of ordinary ops, with its own backward pass.

Only the product with the recurrent kernel has to wait for the previous step. The other four
(the input's projection, and the gradients of the input and of both kernels) are each done once,
for all steps, outside the loops.
"""

from __future__ import annotations

import tensorflow as tf

from estkit.layers.recurrence import lists
from estkit.layers.recurrence.cells import Cell, Tensors, Weights


def plain(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs alone, from a loop that TensorFlow can differentiate by itself."""
    projected, constants, start = _prepare(cell, inputs, weights)
    return tf.scan(lambda state, x: _step(cell, constants, state, x)[0], projected, start)[0]


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and lists of records for `backward`."""
    projected, constants, start = _prepare(cell, inputs, weights)

    def step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        state, record = _step(cell, constants, state, tf.gather(projected, t))
        return state, (state[0], *record)

    _, (outputs, *records) = lists.loop(step, start, 1 + cell.records, tf.shape(inputs)[0])
    return _stacked(outputs, inputs, weights.recurrent_kernel.shape[0]), tuple(records)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs and of the weights."""
    kernel, start = tf.transpose(weights.recurrent_kernel), _zero_state(cell, inputs, weights)

    def step(t: tf.Tensor, d_state: Tensors) -> tuple[Tensors, Tensors]:
        record = tuple(lists.get(items, t, start[0].shape) for items in records)
        d_state = d_state[0] + tf.gather(d_outputs, t), *d_state[1:]
        d_products, d_state = cell.backward(record, d_state, axis=1)
        return cell.with_product(d_state, tf.matmul(d_products[-1], kernel)), d_products

    _, found = lists.loop(step, start, cell.products, tf.shape(inputs)[0], reverse=True)
    d_products = [_stacked(items, inputs, weights.kernel.shape[1]) for items in found]
    d_x, d_h = _rows(d_products[0]), _rows(d_products[-1][1:])  # No output precedes the first step.
    d_biases = [tf.raw_ops.BiasAddGrad(out_backprop=_rows(d)) for d in d_products]
    d_inputs = tf.matmul(d_x, weights.kernel, transpose_b=True)
    return tf.reshape(d_inputs, tf.shape(inputs)), Weights(
        tf.matmul(_rows(inputs), d_x, transpose_a=True),
        tf.matmul(_rows(outputs[:-1]), d_h, transpose_a=True),
        tf.reshape(d_biases, weights.bias.shape),
    )


def _prepare(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors, Tensors]:
    bias, *recurrent_bias = tf.unstack(tf.reshape(weights.bias, [-1, weights.kernel.shape[1]]))
    projected = tf.nn.bias_add(tf.matmul(_rows(inputs), weights.kernel), bias)
    projected = tf.reshape(projected, [tf.shape(inputs)[0], tf.shape(inputs)[1], bias.shape[0]])
    constants = (weights.recurrent_kernel, *recurrent_bias)
    return projected, constants, _zero_state(cell, inputs, weights)


def _zero_state(cell: Cell, inputs: tf.Tensor, weights: Weights) -> Tensors:
    return (tf.zeros([tf.shape(inputs)[1], weights.recurrent_kernel.shape[0]]),) * cell.states


def _step(cell: Cell, constants: Tensors, state: Tensors, x: tf.Tensor) -> tuple[Tensors, Tensors]:
    kernel, *bias = constants
    h = tf.matmul(state[0], kernel)
    products = (x + h,) if cell.products == 1 else (x, tf.nn.bias_add(h, *bias))
    return cell.forward(products, state, axis=1)


def _stacked(items: tf.Tensor, inputs: tf.Tensor, width: int) -> tf.Tensor:
    stacked = lists.stack(items, [tf.shape(inputs)[1], width])
    stacked.set_shape([None, None, width])
    return stacked


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[2]])

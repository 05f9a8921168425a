"""A recurrence as a loop of ordinary ops.

Only the product with the recurrent kernel has to wait for the previous step. The other four
(the input's projection, and the gradients of the input and of both kernels) are each done once,
for all steps, outside the loops.
"""

from __future__ import annotations

import tensorflow as tf

from estkit.layers.recurrence import lists, steps
from estkit.layers.recurrence.cells import Cell, Tensors, Weights


def plain(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs alone, from a loop that TensorFlow can differentiate by itself."""
    projected, recurrent, start = _prepare(cell, inputs, weights)
    states = tf.scan(lambda state, x: steps.forward(cell, recurrent, state, x)[0], projected, start)
    return states[0]


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and lists of records for `backward`."""
    projected, recurrent, start = _prepare(cell, inputs, weights)

    def step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        return steps.forward(cell, recurrent, state, tf.gather(projected, t))

    count = tf.shape(inputs)[0]
    _, (outputs, *records) = lists.loop(
        step, start, [lists.empty(count)] * (1 + cell.records), count
    )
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
    kernel, start = tf.transpose(weights.recurrent_kernel), steps.zero_state(cell, inputs, weights)

    def step(t: tf.Tensor, d_state: Tensors) -> tuple[Tensors, Tensors]:
        record = tuple(lists.get(items, t, start[0].shape) for items in records)
        return steps.backward(cell, kernel, d_state, tf.gather(d_outputs, t), record)

    count = tf.shape(inputs)[0]
    blank = [lists.empty(count)] * cell.gate_gradients
    _, found = lists.loop(step, start, blank, count, reverse=True)
    d_gates = tuple(_stacked(items, inputs, weights.kernel.shape[1]) for items in found)
    return steps.gradients(weights, inputs, outputs[:-1], d_gates)


def _prepare(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors, Tensors]:
    direct, recurrent = steps.split(weights)
    shape = [tf.shape(inputs)[0], tf.shape(inputs)[1], weights.kernel.shape[1]]
    projected = tf.reshape(steps.project(steps.rows(inputs), *direct), shape)
    return projected, recurrent, steps.zero_state(cell, inputs, weights)


def _stacked(items: tf.Tensor, inputs: tf.Tensor, width: int) -> tf.Tensor:
    stacked = lists.stack(items, [tf.shape(inputs)[1], width])
    stacked.set_shape([None, None, width])
    return stacked

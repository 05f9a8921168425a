"""A recurrence with its own backward pass, run step by step or in compiled chunks of steps.

Only the product with the recurrent kernel has to wait for the previous step. The other four
(the input's projection, and the gradients of the input and of both kernels) are each done once,
for all steps, outside the loops.

XLA compiles a function anew for every shape. So it is only ever shown CHUNK steps, with the
number of real ones as a value, and one compilation serves sequences of every length.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estkit.layers.recurrence import lists
from estkit.layers.recurrence.cells import Cell, Tensors, Weights

CHUNK = 16

Step = Callable[..., tuple[Tensors, Tensors]]


def plain(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs alone, from a loop that TensorFlow can differentiate by itself."""
    projected, constants, start = _prepare(cell, inputs, weights)
    return tf.scan(lambda state, x: _step(cell, constants, state, (x,))[0], projected, start)[0]


def forward(
    cell: Cell, inputs: tf.Tensor, weights: Weights, compiled: bool
) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and lists of records for `backward`."""
    projected, constants, start = _prepare(cell, inputs, weights)
    outputs, *records = _run(
        _step, cell, constants, start, [projected], 1 + cell.records, compiled, reverse=False
    )
    return _joined(outputs, inputs, start[0].shape[1], compiled), tuple(records)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
    compiled: bool,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs and of the weights."""
    constants = (tf.transpose(weights.recurrent_kernel),)
    start, sources = _zero_state(cell, inputs, weights), [d_outputs, *records]
    found = _run(
        _back_step, cell, constants, start, sources, cell.gate_gradients, compiled, reverse=True
    )
    d_gates = [_joined(d, inputs, weights.kernel.shape[1], compiled) for d in found]
    d_x, d_h = _rows(d_gates[0]), _rows(d_gates[-1][1:])  # The first step had no earlier output.
    d_biases = [tf.raw_ops.BiasAddGrad(out_backprop=_rows(d)) for d in d_gates]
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


def _step(cell: Cell, constants: Tensors, state: Tensors, item: Tensors) -> tuple[Tensors, Tensors]:
    kernel, *bias = constants
    product = tf.matmul(state[0], kernel)
    state, record = cell.forward(
        item[0], tf.nn.bias_add(product, *bias) if bias else product, state
    )
    return state, (state[0], *record)


def _back_step(
    cell: Cell, constants: Tensors, d_state: Tensors, item: Tensors
) -> tuple[Tensors, Tensors]:
    d_output, *record = item
    d_gates, (direct, *d_rest) = cell.backward(tuple(record), (d_state[0] + d_output, *d_state[1:]))
    d_previous = tf.matmul(d_gates[-1], constants[0])
    return (d_previous if direct is None else d_previous + direct, *d_rest), d_gates


def _run(
    step: Step,
    cell: Cell,
    constants: Tensors,
    start: Tensors,
    sources: Sequence[tf.Tensor],
    results: int,
    compiled: bool,
    reverse: bool,
) -> Tensors:
    """Applies `step` along time, giving lists with an item for each step, or for each chunk.

    The first source is a time-major tensor. The others are lists from an earlier run.
    """
    sequence, *earlier = sources
    steps, state_shape = tf.shape(sequence)[0], start[0].shape

    def one_step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        item = tf.gather(sequence, t), *(lists.get(e, t, state_shape) for e in earlier)
        return step(cell, constants, state, item)

    def one_chunk(k: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        part = sequence[k * CHUNK : (k + 1) * CHUNK]
        count = tf.shape(part)[0]
        part = tf.pad(part, [[0, CHUNK - count], [0, 0], [0, 0]])
        part.set_shape([CHUNK, *sequence.shape[1:]])
        items = part, *(lists.get(e, k, [CHUNK, *state_shape]) for e in earlier)
        return _compiled(step, cell, results, reverse, int(part.shape[2]))(
            constants, state, items, count
        )

    body, count = (one_chunk, (steps + CHUNK - 1) // CHUNK) if compiled else (one_step, steps)
    return lists.loop(body, start, [lists.empty(count)] * results, count, reverse)[1]


@functools.cache
def _compiled(step: Step, cell: Cell, results: int, reverse: bool, width: int) -> Any:
    """One function for each kind of layer, so that its directions and halves share the code."""

    @tf.function(jit_compile=True, autograph=False)
    def chunk(
        constants: Tensors, state: Tensors, items: Tensors, count: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        def one_step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
            return step(cell, constants, state, tuple(tf.gather(item, t) for item in items))

        # A step gives vectors as wide as those that it multiplies by the kernel.
        shape = tf.stack([tf.shape(state[0])[0], constants[0].shape[0]])
        blank = [lists.empty(CHUNK, shape) for _ in range(results)]
        state, filled = lists.loop(one_step, state, blank, count, reverse)
        return state, tuple(lists.stack(one, shape) for one in filled)

    return chunk


def _joined(items: tf.Tensor, inputs: tf.Tensor, width: int, compiled: bool) -> tf.Tensor:
    """A list from `_run` as one time-major tensor with as many steps as `inputs`."""
    steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
    if compiled:
        last = (steps - 1) // CHUNK
        real = lists.get(items, last, None)[: steps - last * CHUNK]
        joined = lists.concat(lists.put(items, last, real), [-1, rows, width])
    else:
        joined = lists.stack(items, [rows, width])
    joined.set_shape([None, None, width])
    return joined


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[2]])

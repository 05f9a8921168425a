"""A recurrence that XLA compiles, a chunk of steps at a time.

XLA compiles a function anew for every shape. So it is only ever shown CHUNK steps, with the
number of real ones as a value, and one compilation serves sequences of every length. Each chunk's
gate gradients are used up at once, while they are still in the cache.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estkit.layers.recurrence import lists, steps
from estkit.layers.recurrence.cells import Cell, Tensors, Weights

CHUNK = 32


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and lists of records for `backward`."""
    constants, units = steps.split(weights), weights.recurrent_kernel.shape[0]

    def chunk(k: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        part, real = _padded(_part(inputs, k))
        state, (outputs, *records) = _compiled(_forward_chunk, cell)(constants, state, part, real)
        return state, (outputs[:real], *records)

    count, start = _count(inputs), steps.zero_state(cell, inputs, weights)
    blank = [lists.empty(count)] * (1 + cell.records)
    _, (outputs, *records) = lists.loop(chunk, start, blank, count)
    return _joined(outputs, inputs, units), tuple(records)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs and of the weights."""
    kernel, units = tf.transpose(weights.recurrent_kernel), weights.recurrent_kernel.shape[0]

    def chunk(k: tf.Tensor, carried: Tensors) -> tuple[Tensors, Tensors]:
        d_state, totals = carried[: cell.states], carried[cell.states :]
        part, real = _padded(_part(d_outputs, k))
        record = tuple(lists.get(items, k, [CHUNK, None, units]) for items in records)
        d_state, d_gates = _compiled(_backward_chunk, cell)(kernel, d_state, part, record, real)
        previous = outputs[tf.maximum(k * CHUNK - 1, 0) : k * CHUNK + real - 1]
        d_inputs, d_weights = steps.gradients(
            weights, _part(inputs, k), previous, tuple(d[:real] for d in d_gates)
        )
        return (*d_state, *map(tf.add, totals, d_weights)), (d_inputs,)

    count = _count(inputs)
    start = *steps.zero_state(cell, inputs, weights), *map(tf.zeros_like, weights)
    carried, (d_inputs,) = lists.loop(chunk, start, [lists.empty(count)], count, reverse=True)
    return _joined(d_inputs, inputs, inputs.shape[2]), Weights(*carried[cell.states :])


@functools.cache
def _compiled(function: Callable[..., Any], cell: Cell) -> Any:
    """One function for each kind of cell, so that directions and halves share the compiled code."""
    return tf.function(functools.partial(function, cell), jit_compile=True, autograph=False)


def _forward_chunk(
    cell: Cell, constants: tuple[Tensors, Tensors], state: Tensors, x: tf.Tensor, real: tf.Tensor
) -> tuple[Tensors, Tensors]:
    direct, recurrent = constants

    def step(t: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        # Compiled, a small product runs as fast as a large one, and its result stays in the cache.
        return steps.forward(cell, recurrent, state, steps.project(tf.gather(x, t), *direct))

    shape = tf.shape(state[0])
    state, found = lists.loop(step, state, [lists.empty(CHUNK, shape)] * (1 + cell.records), real)
    return state, tuple(lists.stack(items, shape) for items in found)


def _backward_chunk(
    cell: Cell,
    kernel: tf.Tensor,
    d_state: Tensors,
    d_outputs: tf.Tensor,
    records: Tensors,
    real: tf.Tensor,
) -> tuple[Tensors, Tensors]:
    def step(t: tf.Tensor, d_state: Tensors) -> tuple[Tensors, Tensors]:
        record = tuple(tf.gather(values, t) for values in records)
        return steps.backward(cell, kernel, d_state, tf.gather(d_outputs, t), record)

    shape = tf.stack([tf.shape(d_outputs)[1], kernel.shape[0]])
    blank = [lists.empty(CHUNK, shape)] * cell.gate_gradients
    d_state, found = lists.loop(step, d_state, blank, real, reverse=True)
    return d_state, tuple(lists.stack(items, shape) for items in found)


def _count(sequence: tf.Tensor) -> tf.Tensor:
    return (tf.shape(sequence)[0] + CHUNK - 1) // CHUNK


def _part(sequence: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    return sequence[k * CHUNK : (k + 1) * CHUNK]


def _padded(part: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The part with CHUNK steps, and its number of real ones."""
    real = tf.shape(part)[0]
    padded = tf.pad(part, [[0, CHUNK - real], [0, 0], [0, 0]])
    padded.set_shape([CHUNK, *part.shape[1:]])
    return padded, real


def _joined(parts: tf.Tensor, inputs: tf.Tensor, width: int) -> tf.Tensor:
    joined = lists.concat(parts, [-1, tf.shape(inputs)[1], width])
    joined.set_shape([None, None, width])
    return joined

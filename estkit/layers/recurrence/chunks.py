"""A recurrence that XLA compiles, a chunk of steps at a time, with its own backward pass.

XLA compiles a function anew for every shape. So it is only ever shown one chunk of steps, with the
number of real ones as a value, and one compilation serves sequences of every length.

Inside a chunk the batch is the last axis. Each gate is then one run of memory, and the weights are
the left side of each product, which XLA's CPU kernel reads in order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estkit.bridge import xla
from estkit.layers.compiled import with_xla
from estkit.layers.recurrence import lists
from estkit.layers.recurrence.cells import Cell, Tensors, Weights


def chunk_steps(weights: Weights) -> int:
    """Fewer for a wider layer, so that a chunk's gate gradients stay in the cache."""
    return min(max(5120 // int(weights.kernel.shape[1]), 8), 16)


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and two lists of records for `backward`."""
    steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
    size, units = chunk_steps(weights), weights.recurrent_kernel.shape[0]
    kernels = tuple(map(tf.transpose, _sides(cell, weights.kernel, weights.recurrent_kernel, 0)))
    biases = tuple(tf.unstack(tf.reshape(weights.bias, [cell.products, -1, 1])))
    # XLA copies this on the calling thread. Its own zeros would wait for a second, busy one.
    blank = tf.zeros([size, cell.records * units, rows])

    def chunk(k: tf.Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
        real = tf.minimum(steps - k * size, size)
        run = _compiled(_forward_chunk, cell)
        state, history, record = run(kernels, biases, state, _chunk(inputs, k, size), blank, real)
        return state, (history[1:], history, record)

    start = (tf.zeros([units, rows]),) * cell.states
    _, (outputs, *records) = lists.loop(chunk, start, 3, _count(steps, size))
    return _joined(outputs, inputs, units), tuple(records)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs and of the weights. The records hold the outputs too."""
    steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
    size, units = chunk_steps(weights), weights.recurrent_kernel.shape[0]
    width, gates = weights.kernel.shape
    blanks = (tf.zeros([gates, size * rows]),) * cell.products

    def chunk(k: tf.Tensor, carried: Tensors) -> tuple[Tensors, Tensors]:
        history = lists.get(records[0], k, [size + 1, None, units])
        record = lists.get(records[1], k, [size, cell.records * units, None])
        real = tf.minimum(steps - k * size, size)
        given = _chunk(inputs, k, size), history, record, _chunk(d_outputs, k, size)
        run = _compiled(_backward_chunk, cell)
        carried, d_product = run(weights.recurrent_kernel, carried, given, blanks, real)
        # Outside the compiled code, this is pruned if nothing needs the inputs' gradient.
        d_x = tf.matmul(d_product, weights.kernel, transpose_a=True, transpose_b=True)
        return carried, (tf.reshape(d_x, [size, rows, width]),)

    sides = [width + units] if cell.products == 1 else [width, units]
    start = *[tf.zeros([units, rows])] * cell.states, *(tf.zeros([gates, n + 1]) for n in sides)
    carried, (d_inputs,) = lists.loop(chunk, start, 1, _count(steps, size), reverse=True)
    totals = [tf.transpose(total) for total in carried[cell.states :]]
    d_kernels = tf.concat([total[:-1] for total in totals], 0)
    d_bias = tf.reshape([total[-1] for total in totals], weights.bias.shape)
    return _joined(d_inputs, inputs, width), Weights(d_kernels[:width], d_kernels[width:], d_bias)


@functools.cache
def _compiled(function: Callable[..., Any], cell: Cell) -> Any:
    """One function for each kind of cell, so that directions and halves share the compiled code."""
    return with_xla(functools.partial(function, cell))


def _forward_chunk(
    cell: Cell,
    kernels: Tensors,
    biases: Tensors,
    state: Tensors,
    x: tf.Tensor,
    blank: tf.Tensor,
    real: tf.Tensor,
) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """The last state, the outputs behind the one that preceded them, and the records."""

    def step(t: tf.Tensor, state: Tensors, history: tf.Tensor, records: tf.Tensor) -> Any:
        sides = _sides(cell, tf.transpose(xla.read(x, t)), state[0], 0)
        products = tuple(k @ side + b for k, side, b in zip(kernels, sides, biases, strict=True))
        state, record = cell.forward(products, state, axis=0)
        history = xla.write(history, tf.transpose(state[0])[None], t + 1, 0, 0)
        return state, history, xla.write(records, tf.concat(record, 0)[None], t, 0, 0)

    history = tf.pad(tf.transpose(state[0])[None], [[0, x.shape[0]], [0, 0], [0, 0]])
    return lists.repeat(step, (state, history, blank), real)


def _backward_chunk(
    cell: Cell,
    kernel: tf.Tensor,
    carried: Tensors,
    chunk: Tensors,
    blanks: Tensors,
    real: tf.Tensor,
) -> tuple[Tensors, tf.Tensor]:
    """Carries the state's gradient back, and adds to each product's kernel and bias gradient.

    It also returns the gradient of the input's product, as [gates, steps * batch].
    """
    x, history, records, d_outputs = chunk

    def step(t: tf.Tensor, d_state: Tensors, found: Tensors) -> Any:
        record = tuple(tf.split(xla.read(records, t), cell.records))
        d_state = d_state[0] + tf.transpose(xla.read(d_outputs, t)), *d_state[1:]
        d_products, d_state = cell.backward(record, d_state, axis=0)
        column = t * tf.shape(x)[1]
        found = tuple(xla.write(a, d, 0, column) for a, d in zip(found, d_products, strict=True))
        return cell.with_product(d_state, kernel @ d_products[-1]), found

    d_state, found = lists.repeat(step, (carried[: cell.states], blanks), real, reverse=True)
    totals = []
    sides = _sides(cell, x, history[:-1], 2)
    for total, d_product, side in zip(carried[cell.states :], found, sides, strict=True):
        rows = tf.reshape(side, [-1, side.shape[2]])
        # A column of ones makes the bias's gradient the last column of the kernel's.
        totals.append(total + d_product @ tf.pad(rows, [[0, 0], [0, 1]], constant_values=1.0))
    return (*d_state, *totals), found[0]


def _sides(cell: Cell, x: tf.Tensor, h: tf.Tensor, axis: int) -> Sequence[tf.Tensor]:
    """What goes into each product, from what belongs to the input and to the last output."""
    return [tf.concat([x, h], axis)] if cell.products == 1 else [x, h]


def _count(steps: tf.Tensor, size: int) -> tf.Tensor:
    return (steps + size - 1) // size


def _chunk(sequence: tf.Tensor, k: tf.Tensor, size: int) -> tf.Tensor:
    """The last one is filled up with zeros."""
    part = sequence[k * size : (k + 1) * size]
    part = tf.pad(part, [[0, size - tf.shape(part)[0]], [0, 0], [0, 0]])
    part.set_shape([size, *sequence.shape[1:]])
    return part


def _joined(chunks: tf.Tensor, inputs: tf.Tensor, width: int) -> tf.Tensor:
    """A list of chunks as one tensor with as many steps as `inputs`."""
    joined = lists.concat(chunks, [-1, tf.shape(inputs)[1], width])[: tf.shape(inputs)[0]]
    joined.set_shape([None, None, width])
    return joined

"""Recurrent layers over rows of unequal length, and the pooling of their outputs."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit.errors import UsageError, suggestion
from estkit.layers import features as forms
from estkit.layers.core import weight
from estkit.layers.recurrence import paths
from estkit.layers.recurrence.cells import CELLS, Cell, Weights
from estkit.layers.recurrence.foreign import scan_cell

v1 = tf.compat.v1

POOLINGS = ("last", "mean", "max")


def recurrent_layer(
    inputs: tf.Tensor,
    lengths: tf.Tensor,
    cell: Any = "lstm",
    units: int | None = None,
    *,
    reverse: bool = False,
    training: bool = False,
    split: bool = True,
    name: str = "recurrent",
) -> tf.Tensor:
    """Runs a cell along [batch, time, width], giving [batch, time, units].

    Args:
        inputs: May hold any finite values past a row's length. The outputs there mean nothing, so
            pass them to `pool` or to a head that masks them.
        lengths: Each row's number of real steps, which may be zero.
        cell: "lstm", "gru" or "basic_rnn" with `units`, or a v1-style or Keras cell.
        units: The size of a built-in cell.
        reverse: Reads each row from its last real step to its first.
        training: Picks the loops that are fastest with a backward pass.
        split: In training, gives each half of the batch to a core. Turn it off where another
            layer, such as the other direction, runs at the same time.
        name: The variable scope.
    """
    with v1.variable_scope(name):
        lengths = tf.cast(lengths, tf.int32)
        # Padding comes last in either direction, so it cannot reach a real step, and the loop
        # needs no mask. It runs to the longest row, and at least once so that no list is empty.
        values = _fit(inputs, tf.maximum(tf.reduce_max(lengths), 1))
        if reverse:
            values = _reversed(values, lengths)
        if isinstance(cell, str):
            values = _built_in(cell, units, values, training, split)
        else:
            values = _swap(scan_cell(cell, _swap(values), lengths, training))
        if reverse:
            values = _reversed(values, lengths)
        return _fit(values, tf.shape(inputs)[1])


def pool(
    outputs: tf.Tensor, lengths: tf.Tensor, pooling: str = "last", *, reverse: bool = False
) -> tf.Tensor:
    """One vector per row from its real steps; zero for an empty row.

    For the outputs of a reversed layer, "last" means the step it read last: the first.
    """
    if pooling not in POOLINGS:
        raise UsageError(f"Unknown pooling {pooling!r}. {suggestion(pooling, POOLINGS)}")
    with tf.name_scope("pooling"):
        lengths = tf.cast(lengths, tf.int32)
        batch, steps = tf.shape(outputs)[0], tf.shape(outputs)[1]
        if pooling == "last":
            rows = tf.cast(tf.where(lengths > 0), tf.int32)
            ends = tf.zeros_like(rows) if reverse else tf.gather(lengths, rows) - 1
            last = tf.gather_nd(outputs, tf.concat([rows, ends], 1))
            return tf.scatter_nd(rows, last, [batch, outputs.shape[2]])
        real = tf.sequence_mask(lengths, steps)[:, :, None]
        if pooling == "mean":
            counts = tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
            return tf.reduce_sum(tf.where(real, outputs, 0.0), axis=1) / counts
        largest = tf.reduce_max(tf.where(real, outputs, tf.float32.min), axis=1)
        return tf.where(lengths[:, None] > 0, largest, 0.0)


def _built_in(
    cell_type: str, units: int | None, inputs: tf.Tensor, training: bool, split: bool
) -> tf.Tensor:
    if cell_type not in CELLS:
        raise UsageError(f"Unknown cell_type {cell_type!r}. {suggestion(cell_type, CELLS)}")
    if units is None:
        raise ValueError(f"A {cell_type!r} layer needs `units`.")
    cell = CELLS[cell_type]
    weights = _weights(cell, inputs.shape[2], units)
    if not training:
        return _swap(paths.infer(cell, _swap(inputs), weights))
    batch, steps = tf.shape(inputs)[0], tf.shape(inputs)[1]
    compiled = paths.compiling_pays(weights, batch, 2 if split else 1, steps)
    if not split:
        return _swap(paths.train(cell, _swap(inputs), weights, compiled))
    halves = tf.split(tf.pad(inputs, [[0, batch % 2], [0, 0], [0, 0]]), 2)
    outputs = [_swap(paths.train(cell, _swap(half), weights, compiled)) for half in halves]
    return _cut(tf.concat(outputs, 0), [batch, -1, -1])


def _weights(cell: Cell, width: int, units: int) -> Weights:
    kernel = weight("kernel", [width, cell.gates * units], v1.glorot_uniform_initializer())
    # The other two start from values that only make sense whole.
    v1.get_variable_scope().set_partitioner(None)
    recurrent = weight("recurrent_kernel", [units, cell.gates * units], v1.orthogonal_initializer())
    start = cell.initial_bias(units)
    bias = weight("bias", list(start.shape), v1.constant_initializer(start))
    return Weights(*map(tf.convert_to_tensor, (kernel, recurrent, bias)))


def _swap(values: tf.Tensor) -> tf.Tensor:
    """Between batch-major and time-major."""
    return tf.transpose(values, [1, 0, 2])


def _reversed(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    return tf.reverse_sequence(values, lengths, seq_axis=1, batch_axis=0)


def _fit(values: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Cuts the time axis to `steps`, or extends it with zeros. Neither copies when it fits."""
    padded = forms.pad_steps(values, tf.maximum(steps, tf.shape(values)[1]))
    return _cut(padded, [-1, steps, -1])


def _cut(values: tf.Tensor, size: list[Any]) -> tf.Tensor:
    part = tf.slice(values, [0, 0, 0], size)
    part.set_shape([None, None, values.shape[2]])
    return part

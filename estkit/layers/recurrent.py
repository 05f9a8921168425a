"""Recurrent layers over rows of unequal length."""

from __future__ import annotations

import functools
from collections.abc import Callable

import tensorflow as tf

from estkit.base import RNNCell
from estkit.errors import UsageError, listing, suggestion
from estkit.layers.core import weight
from estkit.layers.pooling import POOLINGS, pool, pool_time_major
from estkit.layers.recurrence import paths
from estkit.layers.recurrence.cells import CELLS, Cell, Weights
from estkit.layers.recurrence.foreign import scan_cell
from estkit.runtime import padding
from estkit.runtime.devices import has_gpu

__all__ = ["POOLINGS", "pool", "recurrent_layer"]

v1 = tf.compat.v1


def recurrent_layer(
    inputs: tf.Tensor,
    lengths: tf.Tensor,
    cell: str | RNNCell = "lstm",
    units: int | None = None,
    *,
    reverse: bool = False,
    training: bool = False,
    split: bool = True,
    pooling: str | None = None,
    compile: bool = False,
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
        pooling: As for `pool`, and quicker than calling it. The result is then [batch, units].
        compile: In training, runs a built-in cell under XLA, on the same variables.
        name: The variable scope.

    >>> with tf.Graph().as_default():
    ...     inputs, lengths = tf.zeros([2, 5, 3]), tf.constant([5, 2])
    ...     recurrent_layer(inputs, lengths, "gru", 8, pooling="max").shape[1]
    8
    """
    with v1.variable_scope(name):
        lengths = tf.cast(lengths, tf.int32)
        # Padding comes last in either direction, so it cannot reach a real step, and the loop
        # needs no mask. It runs to the longest row, and at least once so that no list is empty.
        values = _fit(inputs, tf.maximum(tf.reduce_max(lengths), 1))
        split = split and training and isinstance(cell, str) and not has_gpu()
        if isinstance(cell, str):
            scan = _built_in(cell, units, values.shape[2], training, compile)
        elif compile and training:
            raise UsageError(
                f"compile works with the cell types {listing(CELLS)}, not with a cell object. "
                "Use one of those, or turn compile off."
            )
        else:
            scan = functools.partial(scan_cell, cell, training=training)

        def run(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
            if not reverse:
                outputs = scan(_swap(values), lengths)
                return pool_time_major(outputs, lengths, pooling) if pooling else _swap(outputs)
            # A gather copies whole vectors, and is several times as fast as tf.reverse_sequence.
            rows, times = _mirrored(lengths, tf.shape(values)[1])
            outputs = scan(tf.gather_nd(values, _swap(tf.stack([rows, times], 2))), lengths)
            if pooling:
                return pool_time_major(outputs, lengths, pooling)
            return tf.gather_nd(outputs, tf.stack([times, rows], 2))

        outputs = _in_halves(run, values, lengths) if split else run(values, lengths)
        if isinstance(cell, str) and outputs.shape[-1] != units:  # See `fused.widened`.
            outputs = _first(outputs, units, axis=-1)
        return outputs if pooling else _fit(outputs, tf.shape(inputs)[1])


def _built_in(
    cell_type: str, units: int | None, width: int, training: bool, compile: bool
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Makes the weights, and returns what runs the cell on time-major inputs."""
    if cell_type not in CELLS:
        raise UsageError(f"Unknown cell_type {cell_type!r}. {suggestion(cell_type, CELLS)}")
    if units is None:
        raise UsageError(f"A {cell_type!r} layer needs `units`.")
    cell = CELLS[cell_type]
    weights = _weights(cell, width, units)
    if training:
        scan = paths.for_training(cell, weights, compile)
    else:
        scan = paths.for_inference(cell, weights)
    return lambda part, _: scan(part)


def _weights(cell: Cell, width: int, units: int) -> Weights:
    kernel = weight("kernel", [width, cell.gates * units], v1.glorot_uniform_initializer())
    # The other two start from values that only make sense whole.
    v1.get_variable_scope().set_partitioner(None)
    recurrent = weight("recurrent_kernel", [units, cell.gates * units], v1.orthogonal_initializer())
    start = cell.initial_bias(units)
    bias = weight("bias", list(start.shape), v1.constant_initializer(start))
    return Weights(*map(tf.convert_to_tensor, (kernel, recurrent, bias)))


def _in_halves(
    run: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], values: tf.Tensor, lengths: tf.Tensor
) -> tf.Tensor:
    """Runs two equal halves of the batch, which the session can then give to two cores."""
    batch = tf.shape(values)[0]
    spare = [0, batch % 2]
    halves = (
        tf.split(tf.pad(whole, [spare, *[[0, 0]] * (whole.shape.rank - 1)]), 2)
        for whole in (values, tf.ensure_shape(lengths, [None]))
    )
    return _first(tf.concat(list(map(run, *halves)), 0), batch, axis=0)


def _mirrored(lengths: tf.Tensor, steps: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each [row, time], its row, and the time that mirrors it within the row's real steps."""
    time = tf.range(steps)
    mirror = lengths[:, None] - 1 - time
    rows = tf.broadcast_to(tf.range(tf.size(lengths))[:, None], tf.shape(mirror))
    return rows, tf.where(mirror >= 0, mirror, time)


def _swap(values: tf.Tensor) -> tf.Tensor:
    """Between batch-major and time-major."""
    return tf.transpose(values, [1, 0, 2])


def _fit(values: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Cuts the time axis to `steps`, or extends it with zeros. Neither copies when it fits."""
    padded = padding.extend_with_zeros(values, tf.maximum(steps, tf.shape(values)[1]))
    return _first(padded, steps, axis=1)


def _first(values: tf.Tensor, count: int | tf.Tensor, axis: int) -> tf.Tensor:
    """The first `count` items along `axis`. Unlike indexing, `tf.slice` can avoid a copy."""
    size, shape = [-1] * values.shape.rank, values.shape.as_list()
    size[axis], shape[axis] = count, None if tf.is_tensor(count) else count
    part = tf.slice(values, [0] * len(size), size)
    part.set_shape(shape)
    return part

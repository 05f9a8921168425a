"""Chooses how a built-in cell is run. Every choice gives the same numbers up to rounding."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from estkit.bridge import xla
from estkit.layers.recurrence import fused, lists, loops
from estkit.layers.recurrence.cells import LSTM, Cell, Tensors, Weights

# Past this size, the fused op's small products lose to the loops' few large ones.
_MAX_FUSED_UNITS = 96

# What compiling costs, and what it saves at each time step, in seconds on two x86 cores.
_COMPILE_COST = 0.9
_SAVED_PER_GATE_VALUE = 6e-9
_SAVED_PER_LOOP_TURN = 40e-6
# Shorter batches gain nothing, and one freak long batch must not set off the compiler early.
_MIN_STEPS, _MAX_COUNTED_STEPS = 8, 64


def infer(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs, from ops that any TensorFlow runtime has."""
    if _fuses(cell, weights):
        return fused.forward(inputs, weights)[0]
    return loops.plain(cell, inputs, weights)


def train(cell: Cell, inputs: tf.Tensor, weights: Weights, compiled: tf.Tensor | None) -> tf.Tensor:
    """The outputs, with a fast gradient. XLA runs where `compiled` is given and true."""
    forward, backward = _functions(cell, *weights.kernel.shape.as_list())

    @tf.custom_gradient
    def recurrence(inputs: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, Any]:
        outputs, records = forward(inputs, Weights(*tensors), compiled)

        def gradient(d_outputs: tf.Tensor) -> Tensors:
            d_inputs, d_weights = backward(
                inputs,
                Weights(*tensors),
                compiled,
                outputs,
                records,
                tf.convert_to_tensor(d_outputs),
            )
            return d_inputs, *d_weights

        return outputs, gradient

    return recurrence(inputs, *weights)


def compiling_pays(
    cell: Cell, weights: Weights, batch: tf.Tensor, parts: int, steps: tf.Tensor
) -> tf.Tensor | None:
    """True once the run so far would have saved the cost of compiling; None if it never can be.

    It depends on the global step and the shapes alone, so a resumed run rounds as an unbroken one.
    """
    global_step = tf.compat.v1.train.get_global_step()
    if global_step is None or not xla.speeds_up_loops():
        return None
    saved = tf.cast(batch, tf.float32) * (
        int(weights.kernel.shape[1]) / parts * _SAVED_PER_GATE_VALUE
    )
    saved += 0.0 if _fuses(cell, weights) else _SAVED_PER_LOOP_TURN
    counted = tf.cast(tf.minimum(steps, _MAX_COUNTED_STEPS), tf.float32)
    repaid = saved * counted * tf.cast(global_step, tf.float32) >= _COMPILE_COST
    # Each batch size is compiled apart, and an odd one is most likely the rare end of an epoch.
    usual = tf.equal(batch % 16, 0) | tf.equal(batch % 50, 0)
    return repaid & usual & (steps >= _MIN_STEPS)


def _fuses(cell: Cell, weights: Weights) -> bool:
    return isinstance(cell, LSTM) and weights.recurrent_kernel.shape[0] <= _MAX_FUSED_UNITS


@functools.cache
def _functions(cell: Cell, *shape: int) -> tuple[Any, Any]:
    """Traced once for each kind of layer, however many directions, halves and graphs use it."""
    return tuple(
        tf.function(functools.partial(function, cell), autograph=False)
        for function in (_forward, _backward)
    )


def _forward(
    cell: Cell, inputs: tf.Tensor, weights: Weights, compiled: tf.Tensor | None
) -> tuple[tf.Tensor, Tensors]:
    def uncompiled() -> tuple[tf.Tensor, Tensors]:
        if not _fuses(cell, weights):
            return loops.forward(cell, inputs, weights, compiled=False)
        outputs, record = fused.forward(inputs, weights)
        return outputs, tuple(lists.put(lists.empty(1), 0, part) for part in record)

    if compiled is None:
        return uncompiled()
    return tf.cond(compiled, lambda: loops.forward(cell, inputs, weights, True), uncompiled)


def _backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    compiled: tf.Tensor | None,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    looped = functools.partial(loops.backward, cell, inputs, weights, outputs, records, d_outputs)

    def uncompiled() -> tuple[tf.Tensor, Weights]:
        if not _fuses(cell, weights):
            return looped(compiled=False)
        record = tuple(lists.get(part, 0, outputs.shape) for part in records)
        return fused.backward(inputs, weights, outputs, record, d_outputs)

    if compiled is None:
        return uncompiled()
    return tf.cond(compiled, lambda: looped(compiled=True), uncompiled)

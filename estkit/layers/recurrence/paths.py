"""Chooses how a built-in cell is run. Every choice gives the same numbers up to rounding."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estkit.bridge import xla
from estkit.layers.recurrence import chunks, fused, loops
from estkit.layers.recurrence.cells import Cell, Tensors, Weights

# What compiling costs, and what it saves at each time step, in seconds on two x86 cores. The saving
# grows with the number of gate values until the matrix products take over.
_COMPILE_COST = 0.9
_SAVED_PER_STEP, _SAVED_PER_VALUE, _MOST_SAVED = 30e-6, 6e-9, 130e-6
# Shorter batches gain nothing, and one freak long batch must not set off the compiler early.
_MIN_STEPS, _MAX_COUNTED_STEPS = 8, 100


def infer(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs, from ops that need no compiler."""
    return _uncompiled(cell, weights).plain(cell, inputs, weights)


def train(cell: Cell, inputs: tf.Tensor, weights: Weights, compiled: tf.Tensor | None) -> tf.Tensor:
    """The outputs, with a fast gradient. XLA may run where `compiled` is given and true."""
    path = _uncompiled(cell, weights)
    forward = _switched(chunks.forward, path.forward, cell)
    backward = _switched(chunks.backward, path.backward, cell)

    @tf.custom_gradient
    def recurrence(inputs: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, Any]:
        given = compiled, inputs, Weights(*tensors)
        outputs, records = forward(*given)

        def gradient(d_outputs: tf.Tensor) -> Tensors:
            d_inputs, d_weights = backward(
                *given, outputs, records, tf.convert_to_tensor(d_outputs)
            )
            return d_inputs, *d_weights

        return outputs, gradient

    return recurrence(inputs, *weights)


def compiling_pays(
    weights: Weights, batch: tf.Tensor, parts: int, steps: tf.Tensor
) -> tf.Tensor | None:
    """True once the run so far would have saved the cost of compiling; None if it never can be.

    It depends on the global step and the shapes alone, so a resumed run rounds as an unbroken one.
    """
    global_step = tf.compat.v1.train.get_global_step()
    if global_step is None or not xla.speeds_up_loops():
        return None
    values = tf.cast(batch, tf.float32) * (int(weights.kernel.shape[1]) / parts)
    saved = tf.minimum(_SAVED_PER_STEP + _SAVED_PER_VALUE * values, _MOST_SAVED)
    counted = tf.cast(tf.minimum(steps, _MAX_COUNTED_STEPS), tf.float32)
    repaid = saved * counted * tf.cast(global_step, tf.float32) >= _COMPILE_COST
    # Each batch size is compiled apart, and an odd one is most likely the rare end of an epoch.
    usual = tf.equal(batch % 16, 0) | tf.equal(batch % 50, 0)
    return repaid & usual & (steps >= _MIN_STEPS)


def _uncompiled(cell: Cell, weights: Weights) -> Any:
    return fused if fused.suits(cell, weights) else loops


@functools.cache
def _switched(fast: Callable[..., Any], uncompiled: Callable[..., Any], cell: Cell) -> Any:
    """Traced once for each kind of layer, however many directions, halves and graphs use it."""

    @tf.function(autograph=False)
    def switched(compiled: tf.Tensor | None, *arguments: Any) -> Any:
        if compiled is None:
            return uncompiled(cell, *arguments)
        return tf.cond(
            compiled, lambda: fast(cell, *arguments), lambda: uncompiled(cell, *arguments)
        )

    return switched

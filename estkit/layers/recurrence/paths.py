"""Chooses how a built-in cell is run. Every choice gives the same numbers up to rounding."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estkit.layers.compiled import require_xla
from estkit.layers.recurrence import fused, loops
from estkit.layers.recurrence.cells import LSTM, Cell, Compiled, Tensors, Weights
from estkit.runtime.devices import has_gpu
from estkit.runtime.serial import serially

# From time-major inputs to their outputs, which may be followed by spare units.
Scan = Callable[[tf.Tensor], tf.Tensor]


def for_inference(cell: Cell, weights: Weights) -> Scan:
    """Ops that need no compiler."""
    if fused.suits(cell, weights):
        return lambda inputs: fused.infer(inputs, weights)
    return lambda inputs: loops.plain(cell, inputs, weights)


def for_training(cell: Cell, weights: Weights, compile: bool) -> Scan:
    """Ops with a fast gradient."""
    if compile:
        require_xla()
    elif isinstance(cell, LSTM) and has_gpu():
        return functools.partial(fused.train, weights=weights)
    elif fused.suits(cell, weights):
        return functools.partial(fused.train, weights=fused.widened(weights))
    forward, backward = _passes(cell, compile, has_gpu())

    @tf.custom_gradient
    def recurrence(inputs: tf.Tensor, *tensors: tf.Tensor) -> tuple[tf.Tensor, object]:
        given = inputs, Weights(*tensors)
        outputs, records = forward(*given)

        def gradient(d_outputs: tf.Tensor) -> Tensors:
            d_x, d_weights = backward(*given, outputs, records, tf.convert_to_tensor(d_outputs))
            # Outside the function, this product is pruned where the inputs are plain data.
            d_inputs = tf.matmul(d_x, given[1].kernel, transpose_b=True)
            return tf.reshape(d_inputs, tf.shape(inputs)), *d_weights

        return outputs, gradient

    return lambda inputs: recurrence(inputs, *weights)


@functools.cache
def _passes(cell: Cell, compile: bool, gpu: bool) -> list[Callable[..., Any]]:
    """Traced once for each kind of layer in a graph, however many directions and halves use it."""
    if compile:
        cell = Compiled(cell)
    trace = functools.partial(tf.function, autograph=False) if gpu else serially
    return [trace(functools.partial(each, cell)) for each in (loops.forward, loops.backward)]

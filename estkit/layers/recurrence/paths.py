"""Chooses how a built-in cell is run. Every choice gives the same numbers up to rounding."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estkit.layers.recurrence import chunks, compiling, fused, lists, loops
from estkit.layers.recurrence.cells import Cell, Tensors, Weights

# From time-major inputs to their outputs, which may be followed by spare units.
Scan = Callable[[tf.Tensor], tf.Tensor]


def for_inference(cell: Cell, weights: Weights) -> Scan:
    """Ops that need no compiler."""
    if fused.suits(cell, weights):
        return lambda inputs: fused.infer(inputs, weights)
    return lambda inputs: loops.plain(cell, inputs, weights)


def for_training(
    cell: Cell, weights: Weights, batch: tf.Tensor, parts: int, steps: tf.Tensor
) -> Scan:
    """Ops with a fast gradient, to be run on each of `parts` equal parts of the batch."""
    if fused.suits(cell, weights):
        return functools.partial(fused.train, weights=fused.widened(weights))
    compiled = compiling.pays(weights, batch, parts, steps)
    forward, backward = _traced(_forward, cell), _traced(_backward, cell)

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

    return lambda inputs: recurrence(inputs, *weights)


@functools.cache
def _traced(function: Callable[..., Any], cell: Cell) -> Any:
    """Traced once for each kind of layer, however many directions, halves and graphs use it."""
    return tf.function(functools.partial(function, cell), autograph=False)


def _forward(cell: Cell, compiled: tf.Tensor | None, *arguments: Any) -> Any:
    """The outputs, the plain loop's records, and the compiled one's. One of those two is empty."""

    def plain() -> Any:
        outputs, records = loops.forward(cell, *arguments)
        return outputs, (records, (lists.empty(0),) * chunks.RECORDS)

    def fast() -> Any:
        outputs, records = chunks.forward(cell, *arguments)
        return outputs, ((lists.empty(0),) * cell.records, records)

    return plain() if compiled is None else tf.cond(compiled, fast, plain)


def _backward(
    cell: Cell,
    compiled: tf.Tensor | None,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: tuple[Tensors, Tensors],
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    plain = functools.partial(loops.backward, cell, inputs, weights, outputs, records[0], d_outputs)
    fast = functools.partial(chunks.backward, cell, inputs, weights, records[1], d_outputs)
    return plain() if compiled is None else tf.cond(compiled, fast, plain)

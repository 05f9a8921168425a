"""An LSTM in TensorFlow's own single op: nothing to trace or compile, and fast when small."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit.layers.recurrence import lists
from estkit.layers.recurrence.cells import LSTM, Cell, Tensors, Weights

# Past this size, the op's many small products lose to a few large ones.
_MAX_UNITS = 96
_RECORDS = ("i", "cs", "f", "o", "ci", "co")


def suits(cell: Cell, weights: Weights) -> bool:
    return isinstance(cell, LSTM) and weights.recurrent_kernel.shape[0] <= _MAX_UNITS


def plain(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs alone, from an op that TensorFlow can differentiate by itself."""
    # BlockLSTMV2 takes our gates as they are, but the gradient that TensorFlow registers for it
    # assumes the order of BlockLSTM, and is wrong.
    arguments = _arguments(inputs, weights)
    arguments |= {name: _swap_gates(arguments[name]) for name in ("w", "b")}
    return tf.raw_ops.BlockLSTM(**arguments, forget_bias=0.0, cell_clip=-1.0).h


def forward(cell: Cell, inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    """The outputs, and records for `backward`, in lists as those of the other paths are."""
    found = tf.raw_ops.BlockLSTMV2(**_arguments(inputs, weights), cell_clip=-1.0)
    return found.h, tuple(lists.put(lists.empty(1), 0, getattr(found, name)) for name in _RECORDS)


def backward(
    cell: Cell,
    inputs: tf.Tensor,
    weights: Weights,
    outputs: tf.Tensor,
    records: Tensors,
    d_outputs: tf.Tensor,
) -> tuple[tf.Tensor, Weights]:
    """The gradients of the inputs and of the weights."""
    recorded = (lists.get(items, 0, outputs.shape) for items in records)
    found = tf.raw_ops.BlockLSTMGradV2(
        **_arguments(inputs, weights),
        **dict(zip(_RECORDS, recorded, strict=True)),
        h=outputs,
        cs_grad=tf.zeros_like(d_outputs),
        h_grad=d_outputs,
        use_peephole=False,
    )
    width = weights.kernel.shape[0]
    return found.x_grad, Weights(found.w_grad[:width], found.w_grad[width:], found.b_grad)


def _arguments(inputs: tf.Tensor, weights: Weights) -> dict[str, Any]:
    units = weights.recurrent_kernel.shape[0]
    return {
        "seq_len_max": tf.shape(inputs, tf.int64)[0],
        "x": inputs,
        "w": tf.concat([weights.kernel, weights.recurrent_kernel], 0),
        "b": weights.bias,
        **dict.fromkeys(["cs_prev", "h_prev"], tf.zeros([tf.shape(inputs)[1], units])),
        **dict.fromkeys(["wci", "wcf", "wco"], tf.zeros([units])),  # No peepholes.
    }


def _swap_gates(values: tf.Tensor) -> tf.Tensor:
    first, second, third, fourth = tf.split(values, 4, axis=-1)
    return tf.concat([first, third, second, fourth], -1)

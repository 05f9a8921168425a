"""An LSTM in TensorFlow's own single op: nothing to trace or compile, and fastest when small."""

from __future__ import annotations

import tensorflow as tf

from estkit.layers.recurrence.cells import LSTM, Cell, Weights

# Past this size, the op's many small products lose to a few large ones.
_MAX_UNITS = 96


def suits(cell: Cell, weights: Weights) -> bool:
    return isinstance(cell, LSTM) and weights.recurrent_kernel.shape[0] <= _MAX_UNITS


def lstm(inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    # BlockLSTMV2 would take our gates as they are, but the gradient that TensorFlow registers for
    # it assumes the order of BlockLSTM, and is wrong.
    units = weights.recurrent_kernel.shape[0]
    start, no_peephole = tf.zeros([tf.shape(inputs)[1], units]), tf.zeros([units])
    return tf.raw_ops.BlockLSTM(
        seq_len_max=tf.shape(inputs, tf.int64)[0],
        x=inputs,
        cs_prev=start,
        h_prev=start,
        w=_swap_gates(tf.concat([weights.kernel, weights.recurrent_kernel], 0)),
        b=_swap_gates(weights.bias),
        wci=no_peephole,
        wcf=no_peephole,
        wco=no_peephole,
        forget_bias=0.0,
        cell_clip=-1.0,
    ).h


def _swap_gates(values: tf.Tensor) -> tf.Tensor:
    first, second, third, fourth = tf.split(values, 4, axis=-1)
    return tf.concat([first, third, second, fourth], -1)

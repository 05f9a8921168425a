"""An LSTM in TensorFlow's own single op: nothing to trace or compile, and quick when small.

`BlockLSTMV2` would take our gates as they are, but the gradient that TensorFlow registers for it
assumes the order of `BlockLSTM`, and is wrong. So we use the older op and swap two gates.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit.layers.recurrence.cells import Tensors, Weights


def forward(inputs: tf.Tensor, weights: Weights) -> tuple[tf.Tensor, Tensors]:
    arguments = _arguments(inputs, weights)
    *record, outputs = tf.raw_ops.BlockLSTM(**arguments, forget_bias=0.0, cell_clip=-1.0)
    return outputs, tuple(record)


def backward(
    inputs: tf.Tensor, weights: Weights, outputs: tf.Tensor, record: Tensors, d_outputs: tf.Tensor
) -> tuple[tf.Tensor, Weights]:
    d = tf.raw_ops.BlockLSTMGrad(
        **_arguments(inputs, weights),
        **dict(zip(("i", "cs", "f", "o", "ci", "co"), record, strict=True)),
        h=outputs,
        h_grad=d_outputs,
        cs_grad=tf.zeros_like(outputs),
    )
    width, d_kernels = weights.kernel.shape[0], _swap_gates(d.w_grad)
    return d.x_grad, Weights(d_kernels[:width], d_kernels[width:], _swap_gates(d.b_grad))


def _arguments(inputs: tf.Tensor, weights: Weights) -> dict[str, Any]:
    units = weights.recurrent_kernel.shape[0]
    start, no_peephole = tf.zeros([tf.shape(inputs)[1], units]), tf.zeros([units])
    return {
        "seq_len_max": tf.shape(inputs, tf.int64)[0],
        "x": inputs,
        "cs_prev": start,
        "h_prev": start,
        "w": _swap_gates(tf.concat([weights.kernel, weights.recurrent_kernel], 0)),
        "b": _swap_gates(weights.bias),
        "use_peephole": False,
        **dict.fromkeys(("wci", "wcf", "wco"), no_peephole),
    }


def _swap_gates(values: tf.Tensor) -> tf.Tensor:
    first, second, third, fourth = tf.split(values, 4, axis=-1)
    return tf.concat([first, third, second, fourth], -1)

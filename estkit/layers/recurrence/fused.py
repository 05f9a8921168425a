"""An LSTM in TensorFlow's own single op: nothing to trace or compile, and fastest when small."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit.layers.recurrence.cells import LSTM, Cell, Tensors, Weights

# With more, the op spreads each step's products over threads that are busy, and loses to a loop.
_MAX_WEIGHTS = 2**15
_SPARE_UNITS = 2


def suits(cell: Cell, weights: Weights) -> bool:
    """Whether the op has this cell, and is the fastest way to run it."""
    count = weights.kernel.shape.num_elements() + weights.recurrent_kernel.shape.num_elements()
    return isinstance(cell, LSTM) and count <= _MAX_WEIGHTS


def widened(weights: Weights) -> Weights:
    """The weights with spare units at the end where that speeds up training. Those output zeros.

    At every step, the gradient op reads its kernel column by column. If the rows are a multiple of
    512 bytes apart, a column's values evict each other from the cache.
    """
    if weights.recurrent_kernel.shape[0] % 32:
        return weights

    def pad(values: tf.Tensor, rows: int = 0) -> tf.Tensor:
        by_gate = tf.reshape(values, [-1, 4, values.shape[-1] // 4])
        padded = tf.pad(by_gate, [[0, rows], [0, 0], [0, _SPARE_UNITS]])
        return tf.reshape(padded, [-1, 4 * padded.shape[2]] if values.shape.rank == 2 else [-1])

    kernel, recurrent_kernel, bias = weights
    return Weights(pad(kernel), pad(recurrent_kernel, _SPARE_UNITS), pad(bias))


def infer(inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs, from an op that an export can hold."""
    # BlockLSTMV2 takes our gates as they are, but the gradient that TensorFlow registers for it
    # assumes the order of BlockLSTM, and is wrong. An export could not carry a corrected one.
    kernel, bias = _swap_gates(tf.concat(weights[:2], 0)), _swap_gates(weights.bias)
    return tf.raw_ops.BlockLSTM(**_arguments(inputs, kernel, bias), forget_bias=0, cell_clip=-1).h


def train(inputs: tf.Tensor, weights: Weights) -> tf.Tensor:
    """The outputs, with the op's own gradient."""

    @tf.custom_gradient
    def lstm(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Any]:
        arguments = _arguments(inputs, kernel, bias)
        found = tf.raw_ops.BlockLSTMV2(**arguments, cell_clip=-1)

        def gradient(d_outputs: tf.Tensor) -> Tensors:
            d = tf.raw_ops.BlockLSTMGradV2(
                **arguments,
                **found._asdict(),
                cs_grad=tf.zeros_like(found.cs),
                h_grad=d_outputs,
                use_peephole=False,
            )
            # For an empty batch, the op sums memory that it never wrote.
            has_rows = tf.cast(tf.size(inputs) > 0, tf.float32)
            return d.x_grad, tf.math.multiply_no_nan(d.w_grad, has_rows), d.b_grad

        return found.h, gradient

    return lstm(inputs, tf.concat(weights[:2], 0), weights.bias)


def _arguments(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> dict[str, Any]:
    units = bias.shape[0] // 4
    return {
        "seq_len_max": tf.shape(inputs, tf.int64)[0],
        "x": inputs,
        "w": kernel,
        "b": bias,
        **dict.fromkeys(["cs_prev", "h_prev"], tf.zeros([tf.shape(inputs)[1], units])),
        **dict.fromkeys(["wci", "wcf", "wco"], tf.zeros([units])),  # No peepholes.
    }


def _swap_gates(values: tf.Tensor) -> tf.Tensor:
    first, second, third, fourth = tf.split(values, 4, axis=-1)
    return tf.concat([first, third, second, fourth], -1)

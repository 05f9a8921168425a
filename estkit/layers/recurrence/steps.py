"""What every loop over a built-in cell is made of: a step each way, and the weights' gradients."""

from __future__ import annotations

import tensorflow as tf

from estkit.layers.recurrence.cells import Cell, Tensors, Weights


def zero_state(cell: Cell, inputs: tf.Tensor, weights: Weights) -> Tensors:
    return (tf.zeros([tf.shape(inputs)[1], weights.recurrent_kernel.shape[0]]),) * cell.states


def split(weights: Weights) -> tuple[Tensors, Tensors]:
    """The kernel with its bias, and the recurrent kernel with its own, if it has one."""
    if weights.bias.shape.rank == 1:
        return (weights.kernel, weights.bias), (weights.recurrent_kernel,)
    bias, recurrent_bias = tf.unstack(weights.bias)
    return (weights.kernel, bias), (weights.recurrent_kernel, recurrent_bias)


def project(values: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    product = tf.matmul(values, kernel)
    return product if bias is None else tf.nn.bias_add(product, bias)


def forward(
    cell: Cell, recurrent: Tensors, state: Tensors, projected: tf.Tensor
) -> tuple[Tensors, Tensors]:
    """The next state, and the output followed by the records."""
    state, record = cell.forward(projected, project(state[0], *recurrent), state)
    return state, (state[0], *record)


def backward(
    cell: Cell, transposed_kernel: tf.Tensor, d_state: Tensors, d_output: tf.Tensor, record: Tensors
) -> tuple[Tensors, Tensors]:
    """The gradients of the previous state and of the gates."""
    d_gates, (direct, *d_rest) = cell.backward(record, (d_state[0] + d_output, *d_state[1:]))
    d_previous = tf.matmul(d_gates[-1], transposed_kernel)
    return (d_previous if direct is None else d_previous + direct, *d_rest), d_gates


def gradients(
    weights: Weights, inputs: tf.Tensor, previous: tf.Tensor, d_gates: Tensors
) -> tuple[tf.Tensor, Weights]:
    """The gradients of time-major `inputs` and of the weights, in one product each.

    `previous` holds the output before each step, and so is one short if the first has none.
    """
    without_previous = tf.shape(inputs)[0] - tf.shape(previous)[0]
    d_x, d_h = rows(d_gates[0]), rows(d_gates[-1][without_previous:])
    d_biases = [tf.raw_ops.BiasAddGrad(out_backprop=rows(d)) for d in d_gates]
    d_inputs = tf.matmul(d_x, weights.kernel, transpose_b=True)
    return tf.reshape(d_inputs, tf.shape(inputs)), Weights(
        tf.matmul(rows(inputs), d_x, transpose_a=True),
        tf.matmul(rows(previous), d_h, transpose_a=True),
        d_biases[0] if len(d_biases) == 1 else tf.stack(d_biases),
    )


def rows(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[2]])

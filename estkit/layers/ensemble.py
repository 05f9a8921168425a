"""Members that share their hidden weights, as in TabM-mini (Gorishniy and others, 2025).

Activations are shaped [members * batch, width], with all of one member's rows together.
"""

from __future__ import annotations

import tensorflow as tf

from estkit.base import Activation
from estkit.layers.compiled import require_xla, with_xla
from estkit.layers.core import weight

v1 = tf.compat.v1


def spread(inputs: tf.Tensor, members: int, name: str = "members") -> tf.Tensor:
    """Gives each member the inputs under scales of its own, which start as random signs."""

    def signs(shape: list[int], dtype: tf.DType, **_: object) -> tf.Tensor:
        return tf.where(tf.random.uniform(shape) < 0.5, -1.0, 1.0)

    with v1.variable_scope(name):
        scales = weight("scales", [members, inputs.shape[1]], signs)
        return tf.reshape(tf.expand_dims(scales, 1) * inputs, [-1, inputs.shape[1]])


def shared_dense(
    inputs: tf.Tensor,
    units: int,
    activation: Activation | None,
    name: str,
    *,
    members: int,
    compile: bool = False,
) -> tf.Tensor:
    """One kernel for all, and a bias for each member."""

    def project(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        products = tf.reshape(tf.matmul(inputs, kernel), [members, -1, units])
        return tf.reshape(products + bias[:, None], [-1, units])

    with v1.variable_scope(name):
        kernel = weight("kernel", [inputs.shape[1], units], v1.glorot_uniform_initializer())
        bias = weight("bias", [members, units], v1.zeros_initializer())
        if compile:
            require_xla()
        tensors = map(tf.convert_to_tensor, (inputs, kernel, bias))
        outputs = (with_xla(project) if compile else project)(*tensors)
        return outputs if activation is None else activation(outputs)


def own_dense(inputs: tf.Tensor, members: int, units: int, name: str) -> tf.Tensor:
    """A whole layer for each member. The result is [members, batch, units]."""
    width = inputs.shape[1]
    with v1.variable_scope(name):
        limit = width**-0.5
        initializer = v1.random_uniform_initializer(-limit, limit)
        kernel = weight("kernel", [members, width, units], initializer)
        bias = weight("bias", [members, units], v1.zeros_initializer())
        return tf.matmul(tf.reshape(inputs, [members, -1, width]), kernel) + tf.expand_dims(bias, 1)

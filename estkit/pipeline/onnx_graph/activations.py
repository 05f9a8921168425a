"""The activations that TensorFlow builds from ops that differ from one release to the next."""

from __future__ import annotations

import functools

import tensorflow as tf

from estkit.base import Activation
from estkit.columns import onnx_ops


def _gelu(net: tf.Tensor, approximate: str = "none") -> tf.Tensor:
    return onnx_ops.operator("Gelu", [net], [onnx_ops.like(net)], approximate=approximate)[0]


ACTIVATIONS: dict[object, Activation] = {
    "gelu": _gelu,
    "gelu_new": functools.partial(_gelu, approximate="tanh"),
    "gelu_pytorch_tanh": functools.partial(_gelu, approximate="tanh"),
    "relu": tf.nn.relu,
    "swish": lambda net: net * tf.sigmoid(net),
}

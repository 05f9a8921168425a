"""The parts of a graph that TensorFlow has no public name for."""

from __future__ import annotations

import tensorflow as tf


def in_v1_control_flow() -> bool:
    """Whether new ops go into a loop or a branch that is not a function."""
    return tf.compat.v1.get_default_graph()._get_control_flow_context() is not None


def replace_input(op: tf.Operation, tensor: tf.Tensor) -> None:
    """Changes the only input of an op that no session has seen yet."""
    op._update_input(0, tensor)

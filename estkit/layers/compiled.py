"""Functions that XLA compiles, for training with `compile`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from estkit.errors import UsageError

Result = TypeVar("Result")


def require_xla() -> None:
    """Refuses while the graph is built what would otherwise fail obscurely at its first step."""
    if not tf.test.is_built_with_xla():
        raise UsageError(
            "compile needs XLA, and this TensorFlow is built without it. Turn compile off, or "
            "install a TensorFlow that has XLA."
        )


def with_xla(function: Callable[..., Result]) -> Callable[..., Result]:
    """A function of tensors, compiled anew for each set of their shapes."""

    def unplaced(*arguments: object) -> Result:
        # Ops that have a device, as under a strategy, get fused by Grappler into ones XLA lacks.
        with tf.device(None):
            return function(*arguments)

    return tf.function(unplaced, jit_compile=True, autograph=False)

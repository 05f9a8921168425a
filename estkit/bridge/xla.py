"""Whether XLA's CPU compiler is worth using in this TensorFlow."""

from __future__ import annotations

import tensorflow as tf


def speeds_up_loops() -> bool:
    """On 2.15 a compiled recurrence is slower than the plain one; 2.22 is where it is measured."""
    version = tuple(int(part) for part in tf.__version__.split(".")[:2])
    return version >= (2, 22) and tf.test.is_built_with_xla()

"""What the ops will run on, as far as that is known while a graph is built."""

import tensorflow as tf


def has_gpu() -> bool:
    """If so, whatever is tuned for CPUs is left out."""
    return bool(tf.config.get_visible_devices("GPU"))

"""Training a plain graph, with the names and arguments of TF-Slim's `learning` module."""

from estkit.learning.loop import train, train_step
from estkit.learning.train_op import (
    add_gradients_summaries,
    clip_gradient_norms,
    clip_gradient_values,
    create_train_op,
    multiply_gradients,
)

__all__ = [
    "add_gradients_summaries",
    "clip_gradient_norms",
    "clip_gradient_values",
    "create_train_op",
    "multiply_gradients",
    "train",
    "train_step",
]

"""Functions that take an optimizer or an estimator and return one that does more."""

from estkit.extenders.for_estimators import add_metrics, forward_features
from estkit.extenders.for_optimizers import (
    accumulate_gradients,
    check_gradients,
    clip_each_gradient_by_norm,
    clip_gradients_by_norm,
    clip_gradients_by_value,
    multiply_gradients,
    transform_gradients,
)

__all__ = [
    "accumulate_gradients",
    "add_metrics",
    "check_gradients",
    "clip_each_gradient_by_norm",
    "clip_gradients_by_norm",
    "clip_gradients_by_value",
    "forward_features",
    "multiply_gradients",
    "transform_gradients",
]

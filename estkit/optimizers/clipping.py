"""The clipping wrappers, and the order in which they act. Whatever clips an update comes here."""

from __future__ import annotations

from functools import partial

from estkit import gradients
from estkit.base import Optimizer, Scalar
from estkit.optimizers.wrapper import TransformingOptimizer


def clip(
    optimizer: Optimizer,
    *,
    value: Scalar | None = None,
    each_norm: Scalar | None = None,
    global_norm: Scalar | None = None,
) -> Optimizer:
    """Applies the limits that are given, in the order of these arguments."""
    if global_norm is not None:
        gradients.require_positive("clip_norm", global_norm)
        transform = partial(gradients.clip_by_global_norm, clip_norm=global_norm)
        optimizer = TransformingOptimizer(optimizer, transform, "ClipByNorm")
    if each_norm is not None:
        gradients.require_positive("clip_each_norm", each_norm)
        transform = partial(gradients.clip_each_by_norm, clip_norm=each_norm)
        optimizer = TransformingOptimizer(optimizer, transform, "ClipEachByNorm")
    if value is not None:
        gradients.require_positive("clip_value", value)
        optimizer = clip_to_range(optimizer, -value, value)
    return optimizer


def clip_to_range(optimizer: Optimizer, low: Scalar, high: Scalar) -> Optimizer:
    """Limits each element to a range that need not be symmetric."""
    gradients.require_range(low, high)
    transform = partial(gradients.clip_by_value, low=low, high=high)
    return TransformingOptimizer(optimizer, transform, "ClipByValue")

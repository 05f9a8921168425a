"""Optimizer wrappers. Each takes whatever `get_optimizer_instance` accepts.

They act inside `apply_gradients`, on gradients summed over any replicas; `compute_gradients` is the
wrapped optimizer's own.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from estkit import gradients
from estkit.errors import UsageError, suggestion
from estkit.optimizers.accumulation import AccumulatingOptimizer
from estkit.optimizers.names import get_optimizer_instance
from estkit.optimizers.nonfinite import SkipNonFinite, StopOnNonFinite
from estkit.optimizers.wrapper import Optimizer, TransformingOptimizer

_POLICIES = {"stop": StopOnNonFinite, "skip": SkipNonFinite}


def transform_gradients(
    optimizer: Any, transform: gradients.Transform, name: str = "Transform"
) -> Optimizer:
    """Applies any function from (gradient, variable) pairs to pairs."""
    return TransformingOptimizer(get_optimizer_instance(optimizer), transform, name)


def clip_gradients_by_norm(optimizer: Any, clip_norm: Any) -> Optimizer:
    """Scales all gradients by one factor, so that their global norm is at most `clip_norm`."""
    gradients.require_positive("clip_norm", clip_norm)
    clip = partial(gradients.clip_by_global_norm, clip_norm=clip_norm)
    return transform_gradients(optimizer, clip, "ClipByNorm")


def clip_each_gradient_by_norm(optimizer: Any, clip_norm: Any) -> Optimizer:
    """Scales each gradient on its own, so that its norm is at most `clip_norm`."""
    gradients.require_positive("clip_each_norm", clip_norm)
    clip = partial(gradients.clip_each_by_norm, clip_norm=clip_norm)
    return transform_gradients(optimizer, clip, "ClipEachByNorm")


def clip_gradients_by_value(optimizer: Any, low: Any, high: Any) -> Optimizer:
    """Limits every element of every gradient to the range from `low` to `high`."""
    gradients.require_range(low, high)
    clip = partial(gradients.clip_by_value, low=low, high=high)
    return transform_gradients(optimizer, clip, "ClipByValue")


def multiply_gradients(optimizer: Any, multipliers: Mapping[Any, Any]) -> Optimizer:
    """Scales gradients by factors keyed by variable or by name."""
    multiply = partial(gradients.multiply, multipliers=multipliers)
    return transform_gradients(optimizer, multiply, "Multiply")


def accumulate_gradients(optimizer: Any, steps: int) -> Optimizer:
    """Updates, and advances the global step, once per `steps` batches, by their mean gradient."""
    return AccumulatingOptimizer(get_optimizer_instance(optimizer), steps)


def check_gradients(optimizer: Any, nonfinite: str = "stop") -> Optimizer:
    """Keeps infinite and NaN gradients from being applied.

    "stop" raises `tf.errors.InvalidArgumentError` with the variables' names. "skip" drops the
    update, advances the global step, and adds 1 to the variable `skipped_steps`.
    """
    if not isinstance(nonfinite, str) or nonfinite not in _POLICIES:
        raise UsageError(f"nonfinite cannot be {nonfinite!r}. {suggestion(nonfinite, _POLICIES)}")
    return _POLICIES[nonfinite](get_optimizer_instance(optimizer))

"""Optimizer wrappers. Each takes whatever `get_optimizer_instance` accepts.

They act inside `apply_gradients`, on gradients summed over any replicas; `compute_gradients` is the
wrapped optimizer's own.
"""

from __future__ import annotations

from functools import partial

from estkit import gradients
from estkit.base import Multipliers, Optimizer, OptimizerLike, Scalar, Transform
from estkit.errors import UsageError, suggestion
from estkit.optimizers import clipping
from estkit.optimizers.accumulation import AccumulatingOptimizer
from estkit.optimizers.names import get_optimizer_instance
from estkit.optimizers.nonfinite import SkipNonFinite, StopOnNonFinite
from estkit.optimizers.wrapper import TransformingOptimizer

_POLICIES = {"stop": StopOnNonFinite, "skip": SkipNonFinite}


def transform_gradients(
    optimizer: OptimizerLike, transform: Transform, name: str = "Transform"
) -> Optimizer:
    """Applies any function from (gradient, variable) pairs to pairs."""
    return TransformingOptimizer(get_optimizer_instance(optimizer), transform, name)


def clip_gradients_by_norm(optimizer: OptimizerLike, clip_norm: Scalar) -> Optimizer:
    """Scales all gradients by one factor, so that their global norm is at most `clip_norm`.

    >>> import tensorflow as tf
    >>> with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    ...     w = tf.Variable([30.0, 40.0])
    ...     sgd = tf.compat.v1.train.GradientDescentOptimizer(1.0)
    ...     step = clip_gradients_by_norm(sgd, 5.0).minimize(tf.nn.l2_loss(w))
    ...     session.run(w.initializer)
    ...     session.run(step)
    ...     session.run(w).tolist()
    [27.0, 36.0]
    """
    gradients.require_positive("clip_norm", clip_norm)
    return clipping.clip(get_optimizer_instance(optimizer), global_norm=clip_norm)


def clip_each_gradient_by_norm(optimizer: OptimizerLike, clip_norm: Scalar) -> Optimizer:
    """Scales each gradient on its own, so that its norm is at most `clip_norm`."""
    gradients.require_positive("clip_each_norm", clip_norm)
    return clipping.clip(get_optimizer_instance(optimizer), each_norm=clip_norm)


def clip_gradients_by_value(optimizer: OptimizerLike, low: Scalar, high: Scalar) -> Optimizer:
    """Limits every element of every gradient to the range from `low` to `high`."""
    return clipping.clip_to_range(get_optimizer_instance(optimizer), low, high)


def multiply_gradients(optimizer: OptimizerLike, multipliers: Multipliers) -> Optimizer:
    """Scales gradients by factors keyed by variable or by name."""
    multiply = partial(gradients.multiply, multipliers=multipliers)
    return transform_gradients(optimizer, multiply, "Multiply")


def accumulate_gradients(optimizer: OptimizerLike, steps: int) -> Optimizer:
    """Updates, and advances the global step, once per `steps` batches, by their mean gradient."""
    return AccumulatingOptimizer(get_optimizer_instance(optimizer), steps)


def check_gradients(optimizer: OptimizerLike, nonfinite: str = "stop") -> Optimizer:
    """Keeps infinite and NaN gradients from being applied.

    "stop" raises `tf.errors.InvalidArgumentError` with the variables' names. "skip" drops the
    update, advances the global step, and adds 1 to the variable `skipped_steps`.
    """
    if not isinstance(nonfinite, str) or nonfinite not in _POLICIES:
        raise UsageError(f"nonfinite cannot be {nonfinite!r}. {suggestion(nonfinite, _POLICIES)}")
    return _POLICIES[nonfinite](get_optimizer_instance(optimizer))

"""A train op from a loss and an optimizer, and the gradient transforms by their TF-Slim names."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence

import tensorflow as tf

from estkit import extenders, gradients, optimizers
from estkit.base import Multipliers, Optimizer, OptimizerLike, Pair, Pairs, Scalar
from estkit.bridge import deprecations
from estkit.bridge.variables import primary
from estkit.errors import UsageError
from estkit.optimizers import clipping

v1 = tf.compat.v1


class Default(enum.Enum):
    """Stands for an argument that was left out, where None means "none"."""

    VALUE = enum.auto()


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Scalar) -> list[Pair]:
    """Clips each gradient by its own norm."""
    return gradients.clip_each_by_norm(gradients_to_variables, max_norm)


def clip_gradient_values(pairs: Pairs, low: Scalar, high: Scalar) -> list[Pair]:
    """Limits every element of every gradient to the range from `low` to `high`."""
    return gradients.clip_by_value(pairs, low, high)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: Multipliers) -> list[Pair]:
    """Scales gradients by factors, numbers or tensors, keyed by variable or by name."""
    if not isinstance(grads_and_vars, list | tuple) or not all(
        isinstance(pair, list | tuple) for pair in grads_and_vars
    ):
        raise UsageError(f"grads_and_vars must be a list of pairs, not {grads_and_vars!r}.")
    if not gradient_multipliers:
        raise UsageError("gradient_multipliers is empty. Give a dict from variable name to factor.")
    return gradients.multiply(grads_and_vars, gradient_multipliers)


def add_gradients_summaries(grads_and_vars: Pairs) -> list[tf.Tensor]:
    """Adds, and returns, a histogram and a norm summary of each gradient."""
    summaries = []
    for gradient, variable in gradients.present(gradients.measure(grads_and_vars)):
        name = primary(variable).op.name
        values = gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
        norm = gradients.global_norm([(gradient, variable)])
        summaries.append(v1.summary.histogram(f"{name}/gradient", values))
        summaries.append(v1.summary.scalar(f"{name}/gradient_norm", norm))
    return summaries


@deprecations.silenced()
def create_train_op(
    total_loss: tf.Tensor,
    optimizer: OptimizerLike,
    global_step: tf.Variable | Default | None = Default.VALUE,
    update_ops: Iterable[tf.Operation | tf.Tensor] | None = None,
    variables_to_train: Sequence[tf.Variable] | None = None,
    clip_gradient_norm: Scalar = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = v1.train.Optimizer.GATE_OP,
    aggregation_method: int | None = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Multipliers | None = None,
    check_numerics: bool = True,
    clip_gradient_value: Scalar = 0,
) -> tf.Tensor:
    """A tensor that runs the update ops, multiplies, clips and applies, and gives the loss.

    Args:
      total_loss: The scalar to minimise.
      optimizer: Anything that `optimizers.get_optimizer_instance` accepts.
      global_step: The variable to increment, or None for none. By default, the graph's.
      update_ops: What to run in each step. By default, the `UPDATE_OPS` collection.
      variables_to_train: By default, all trainable variables.
      clip_gradient_norm: The limit on each gradient's own norm, or 0 for none.
      summarize_gradients: Whether to add summaries of the multiplied and clipped gradients.
      gate_gradients: As for `compute_gradients`.
      aggregation_method: As for `compute_gradients`.
      colocate_gradients_with_ops: As for `compute_gradients`.
      gradient_multipliers: Factors keyed by variable or by name.
      check_numerics: Whether an infinite or NaN loss raises an error before any weight changes.
      clip_gradient_value: The limit on each element's magnitude, or 0 for none.
    """
    given = optimizers.get_optimizer_instance(optimizer)
    wrapped = _with_transforms(given, gradient_multipliers, clip_gradient_norm, clip_gradient_value)
    if global_step is Default.VALUE:
        global_step = v1.train.get_or_create_global_step()
    if update_ops is None:
        update_ops = v1.get_collection(v1.GraphKeys.UPDATE_OPS)

    with tf.control_dependencies(list(update_ops)):
        loss = tf.identity(total_loss)
    pairs = wrapped.compute_gradients(
        loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if summarize_gradients:
        with v1.name_scope("summarize_grads"):
            add_gradients_summaries(_transformed(pairs, wrapped, given))
    if check_numerics:
        loss = tf.debugging.check_numerics(loss, "LossTensor is inf or nan")
    with tf.control_dependencies([loss]):
        applied = wrapped.apply_gradients(pairs, global_step=global_step)
    with tf.control_dependencies([applied]):
        train_op = tf.identity(loss, name="train_op")
    v1.add_to_collection(v1.GraphKeys.TRAIN_OP, train_op)
    return train_op


def _with_transforms(
    optimizer: Optimizer, multipliers: Multipliers | None, norm: Scalar, value: Scalar
) -> Optimizer:
    each_norm = _limit("clip_gradient_norm", norm)
    magnitude = _limit("clip_gradient_value", value)
    if each_norm is not None and magnitude is not None:
        raise UsageError("Set clip_gradient_norm or clip_gradient_value, not both.")
    optimizer = clipping.clip(optimizer, value=magnitude, each_norm=each_norm)
    return extenders.multiply_gradients(optimizer, multipliers) if multipliers else optimizer


def _limit(name: str, given: Scalar) -> Scalar | None:
    """TF-Slim writes 0 for no limit."""
    if not (tf.is_tensor(given) or given):
        return None
    gradients.require_positive(name, given)
    return given


def _transformed(pairs: Pairs, wrapper: Optimizer, inner: Optimizer) -> Pairs:
    """The gradients as the transforms around `inner` hand them to it."""
    while wrapper is not inner:
        pairs, wrapper = wrapper.transform(pairs), wrapper.optimizer
    return pairs

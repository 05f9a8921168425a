"""Loss reductions in all their spellings, users' loss functions, and the sigmoid loss."""

from __future__ import annotations

import inspect
from collections.abc import Callable

import tensorflow as tf

from estkit.base import Features, Labels, Logits
from estkit.errors import UsageError, suggestion

LossFn = Callable[..., tf.Tensor]

DEFAULT_REDUCTION = "sum_over_batch_size"

_V1 = tf.compat.v1.losses.Reduction
_REDUCTIONS = {
    "auto": _V1.SUM_OVER_BATCH_SIZE,
    "sum": _V1.SUM,
    "sum_over_batch_size": _V1.SUM_OVER_BATCH_SIZE,
    **{name: name for name in _V1.all() if name != _V1.NONE},
}


def canonical_reduction(reduction: str) -> str:
    """The `tf.compat.v1.losses.Reduction` that means the same as `reduction`."""
    if reduction not in _REDUCTIONS:
        raise UsageError(
            f"Invalid loss_reduction: {reduction!r}. {suggestion(reduction, _REDUCTIONS)}"
        )
    return _REDUCTIONS[reduction]


def reduced(losses: tf.Tensor, weights: tf.Tensor | None, reduction: str) -> tf.Tensor:
    """One number for the batch; 0 for an empty one."""
    reduction = canonical_reduction(reduction)
    weighted = losses if weights is None else losses * weights
    if reduction == _V1.SUM:
        # This also tells v1 optimizers not to divide by the number of replicas.
        return tf.compat.v1.losses.compute_weighted_loss(
            weighted, loss_collection=None, reduction=_V1.SUM
        )
    if weights is None or reduction == _V1.SUM_OVER_BATCH_SIZE:
        count = tf.cast(tf.size(losses), tf.float32)
    else:
        shares = weights if reduction == _V1.MEAN else tf.cast(tf.not_equal(weights, 0), tf.float32)
        count = tf.reduce_sum(tf.broadcast_to(shares, tf.shape(losses)))
    return tf.reduce_sum(weighted) * tf.stop_gradient(tf.math.reciprocal_no_nan(count))


def sigmoid_cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """For soft labels as floats, or for integers that are 0 or 1."""
    if labels.dtype.is_floating:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
    # The same for labels of 0 and 1, in far fewer ops.
    return tf.nn.softplus(logits * tf.cast(1 - 2 * labels, tf.float32))


def check_loss_fn(loss_fn: LossFn) -> None:
    """Refuses a function that a head could not call."""
    signature = inspect.signature(loss_fn)
    try:
        signature.bind(**loss_fn_arguments(loss_fn, None, None, None))
    except TypeError:
        raise UsageError(
            f"loss_fn must take (labels, logits) or (labels, logits, features), not {signature}."
        ) from None


def loss_fn_arguments(
    loss_fn: LossFn, labels: Labels, logits: Logits, features: Features | None
) -> dict[str, object]:
    """The keywords that `loss_fn` takes."""
    arguments = {"labels": labels, "logits": logits}
    if "features" in inspect.signature(loss_fn).parameters:
        arguments["features"] = features
    return arguments

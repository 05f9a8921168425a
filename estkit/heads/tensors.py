"""Checks and shapes for logits, labels and weights.

What static shapes can decide is decided while the graph is built, and the rest at each step.
"""

from __future__ import annotations

import tensorflow as tf

from estkit.base import Feature, Logits
from estkit.errors import UsageError
from estkit.runtime.checks import checked


def as_tensor(value: object) -> Feature:
    """A dense, sparse or ragged tensor."""
    if isinstance(value, tf.RaggedTensor):
        return value
    return tf.compat.v1.convert_to_tensor_or_sparse_tensor(value)


def fail_if(tensor: tf.Tensor, is_bad: tf.Tensor, shown: tf.Tensor, message: str) -> tf.Tensor:
    """Returns `tensor` behind an assertion that nothing `is_bad`. The error quotes `shown`."""
    bad_values = tf.gather_nd(shown, tf.where(is_bad))
    return checked(tensor, tf.equal(tf.size(bad_values), 0), f"{message} Found:", bad_values)


def within(values: tf.Tensor, low: float, high: float, message: str) -> tf.Tensor:
    """`values`, which fail if one is outside [low, high] or is NaN."""
    clipped = tf.raw_ops.ClipByValue(t=values, clip_value_min=low, clip_value_max=high)
    return fail_if(values, tf.not_equal(clipped, values), values, message)


def checked_logits(logits: Logits, dimension: int) -> tf.Tensor:
    """Float32 logits whose rank and last axis are static."""
    logits = tf.cast(logits, tf.float32)
    rank = logits.shape.rank or 2
    expected = [None] * max(rank - 1, 1) + [dimension]
    if not logits.shape.is_compatible_with(expected):
        raise UsageError(
            f"logits must have shape [batch, ..., {dimension}], not {logits.shape}. "
            "Give the last layer head.logits_dimension units."
        )
    is_static = logits.shape.rank is not None and logits.shape[-1] is not None
    return logits if is_static else tf.ensure_shape(logits, expected)


def aligned(tensor: tf.Tensor, logits: tf.Tensor, width: int, what: str, fix: str) -> tf.Tensor:
    """`tensor` with `width` values for each row of `logits`, so nothing broadcasts by accident.

    Axes of size 1 after the leading ones may be missing or in excess.
    """
    leading = logits.shape[:-1]
    expected = leading.concatenate([width])
    given = tensor.shape
    if given.rank is not None:
        spare = [axis for axis in range(leading.rank, given.rank) if given[axis] == 1]
        if given.rank > expected.rank and spare:
            tensor = tf.squeeze(tensor, spare[: given.rank - expected.rank])
        elif given.rank == leading.rank and width == 1:
            tensor = tf.expand_dims(tensor, -1)
        if not tensor.shape.is_compatible_with(expected):
            raise UsageError(f"{what} must have shape {expected}, not {given}. {fix}")
        if tensor.shape.is_fully_defined() and expected.is_fully_defined():
            return tensor

    wanted, found = tf.shape(logits), tf.shape(tensor)
    if width != logits.shape[-1]:
        wanted = tf.concat([wanted[:-1], [width]], 0)
    message = (f"{what} must have shape", wanted, "not", found, fix)
    if given.rank is None:
        matches = _same_but_for_ones(found, wanted)
        tensor = tf.reshape(checked(tensor, matches, *message), wanted)
    else:
        tensor = checked(tensor, tf.reduce_all(tf.equal(found, wanted)), *message)
    tensor.set_shape(expected)
    return tensor


def _same_but_for_ones(*shapes: tf.Tensor) -> tf.Tensor:
    # Compared as text because the two may differ in length.
    sizes = (tf.boolean_mask(shape, tf.not_equal(shape, 1)) for shape in shapes)
    first, second = (tf.strings.reduce_join(tf.as_string(s), separator=",") for s in sizes)
    return tf.equal(first, second)

"""Gradient transforms: (gradient, variable) pairs in, pairs out.

Every transform lets `None` through, and keeps `IndexedSlices` sparse while giving the result that
the equal dense gradient would.
"""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf

from estkit.base import Gradient, Multipliers, Pair, Pairs, Scalar, Transform
from estkit.bridge.variables import checkpoint_name, primary
from estkit.errors import UsageError, suggestion

__all__ = [
    "Pairs",
    "Transform",
    "clip_by_global_norm",
    "clip_by_value",
    "clip_each_by_norm",
    "global_norm",
    "multiply",
]


class Measured(tuple[Pair, ...]):
    """Pairs without repeated sparse indices, whose norms are built once for all who need them."""

    @functools.cached_property
    def half_squares(self) -> tf.Tensor:
        """Half the squared norm of each gradient that is not None."""
        values = [_values(gradient) for gradient, _ in present(self)]
        # Squares overflow float16 from 256 up.
        dtype = tf.float64 if any(value.dtype == tf.float64 for value in values) else tf.float32
        return tf.stack([tf.nn.l2_loss(tf.cast(value, dtype)) for value in values])

    @functools.cached_property
    def norm(self) -> tf.Tensor:
        """The global norm."""
        return tf.sqrt(2.0 * tf.reduce_sum(self.half_squares))


def measure(pairs: Iterable[Pair]) -> Measured:
    """Merges the pairs' repeated rows, unless that is done already."""
    if isinstance(pairs, Measured):
        return pairs
    return Measured(_map(merge_rows, pairs))


def present(pairs: Iterable[Pair]) -> list[tuple[Gradient, tf.Variable]]:
    """The pairs that have a gradient."""
    return [(gradient, variable) for gradient, variable in pairs if gradient is not None]


def merge_rows(gradient: Gradient) -> Gradient:
    """Sums the slices that share an index. Anything not linear in the gradient needs this first."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, values = _before_reshape(gradient.indices), _before_reshape(gradient.values)
    if not known_unique(rows):
        rows, positions = tf.unique(rows)
        values = tf.math.unsorted_segment_sum(values, positions, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def known_unique(indices: tf.Tensor) -> bool:
    """Whether the graph shows that no index repeats."""
    if not tf.is_symbolic_tensor(indices):
        return False
    if indices.op.type == "Reshape":
        return known_unique(indices.op.inputs[0])
    return indices.op.type == "Unique" and not indices.value_index


def scale(gradient: Gradient, factor: Scalar) -> Gradient:
    """The gradient times a factor, in its own type and form."""
    values = _values(gradient)
    factor = tf.cast(tf.convert_to_tensor(factor, dtype_hint=values.dtype), values.dtype)
    return _with_values(gradient, values * factor)


def global_norm(pairs: Pairs) -> tf.Tensor:
    """The norm of all the gradients taken as one vector."""
    return measure(pairs).norm


def clip_by_global_norm(pairs: Pairs, clip_norm: Scalar) -> list[Pair]:
    """Scales all gradients by one factor, so that their joint norm is at most `clip_norm`.

    >>> pairs = [(tf.constant([6.0, 8.0]), tf.Variable([0.0, 0.0]))]
    >>> clip_by_global_norm(pairs, 5.0)[0][0].numpy().tolist()
    [3.0, 4.0]
    """
    require_positive("clip_norm", clip_norm)
    measured = measure(pairs)
    if not present(measured):
        return list(measured)
    dtype = measured.norm.dtype
    limit = tf.cast(tf.convert_to_tensor(clip_norm, dtype_hint=dtype), dtype)
    factor = limit / tf.maximum(measured.norm, limit)
    return _map(lambda gradient: scale(gradient, factor), measured)


def clip_each_by_norm(pairs: Pairs, clip_norm: Scalar) -> list[Pair]:
    """Scales each gradient on its own, so that its norm is at most `clip_norm`."""
    return [clipped for pair in pairs for clipped in clip_by_global_norm([pair], clip_norm)]


def clip_by_value(pairs: Pairs, low: Scalar, high: Scalar) -> list[Pair]:
    """Limits every element to the range from `low` to `high`."""
    require_range(low, high)
    excludes_zero = (_is_number(low) and low > 0) or (_is_number(high) and high < 0)

    def clip(gradient: Gradient) -> Gradient:
        if excludes_zero and isinstance(gradient, tf.IndexedSlices):
            raise UsageError(
                f"The range {low} to {high} would change the zeros that a sparse gradient leaves "
                "out. Use a range that includes 0."
            )
        return _with_values(gradient, tf.clip_by_value(_values(gradient), low, high))

    return _map(clip, measure(pairs))


def multiply(pairs: Pairs, multipliers: Multipliers) -> list[Pair]:
    """Scales gradients by factors, numbers or tensors, keyed by variable or by name.

    A partitioned variable, or its name, stands for all its parts; a part's own entry wins.

    >>> pairs = [(tf.constant(3.0), tf.Variable(0.0, name="bias"))]
    >>> float(multiply(pairs, {"bias": 0.5})[0][0])
    1.5
    """
    if not isinstance(multipliers, Mapping):
        raise UsageError(
            f"gradient_multipliers must map variable names to factors, not be {multipliers!r}."
        )
    pairs = list(pairs)
    factors = {_key_name(key): factor for key, factor in multipliers.items()}
    known = {name for _, variable in pairs for name in _names(variable)}
    for name, factor in factors.items():
        if not (tf.is_tensor(factor) or isinstance(factor, numbers.Real | np.ndarray)):
            raise UsageError(f"gradient_multipliers needs a number for {name!r}, not {factor!r}.")
        if name not in known:
            raise UsageError(
                f"gradient_multipliers has {name!r}, which matches no variable being trained. "
                + suggestion(name, {checkpoint_name(variable) for _, variable in pairs})
            )

    def multiplied(gradient: Gradient | None, variable: tf.Variable) -> Gradient | None:
        name = next((name for name in _names(variable) if name in factors), None)
        return gradient if gradient is None or name is None else scale(gradient, factors[name])

    return [(multiplied(gradient, variable), variable) for gradient, variable in pairs]


def require_positive(name: str, value: Scalar) -> None:
    """Refuses what is neither a tensor nor a finite number above 0."""
    if not tf.is_tensor(value) and not (_is_number(value) and 0 < value < math.inf):
        raise UsageError(f"{name} must be a finite number above 0, not {value!r}.")


def require_fraction(name: str, value: Scalar) -> None:
    """Refuses what is not a number from 0 up to, but not including, 1."""
    if not (_is_number(value) and 0 <= value < 1):
        raise UsageError(f"{name} must be at least 0 and below 1, not {value!r}.")


def require_range(low: Scalar, high: Scalar) -> None:
    """Refuses ends that are in the wrong order."""
    if _is_number(low) and _is_number(high) and not low <= high:
        raise UsageError(f"Cannot clip to the range {low} to {high}: the low end must come first.")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _before_reshape(tensor: tf.Tensor) -> tf.Tensor:
    """The gradient of a gather spends five ops on flattening what may be flat already."""
    if (
        tf.is_symbolic_tensor(tensor)
        and tensor.op.type == "Reshape"
        and not tensor.op.control_inputs
    ):
        source = tensor.op.inputs[0]
        row = source.shape[1:]
        if source.shape.rank and row.is_fully_defined() and row == tensor.shape[1:]:
            return source
    return tensor


def _names(variable: tf.Variable) -> tuple[str, str]:
    return _key_name(variable), checkpoint_name(variable)


def _key_name(key: object) -> str:
    key = key.deref() if hasattr(key, "deref") else key
    return getattr(primary(key), "name", str(key)).removesuffix(":0")


def _values(gradient: Gradient) -> tf.Tensor:
    is_sparse = isinstance(gradient, tf.IndexedSlices)
    return gradient.values if is_sparse else tf.convert_to_tensor(gradient)


def _with_values(gradient: Gradient, values: tf.Tensor) -> Gradient:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return values


def _map(function: Callable[[Gradient], Gradient], pairs: Iterable[Pair]) -> list[Pair]:
    return [
        (None if gradient is None else function(gradient), variable) for gradient, variable in pairs
    ]

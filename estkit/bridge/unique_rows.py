"""Overrides the private method in which a v1 optimizer sums repeated sparse rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

Optimizer: TypeAlias = tf.compat.v1.train.Optimizer
IsUnique = Callable[[tf.Tensor], bool]

_SUMMING = "_resource_apply_sparse_duplicate_indices"


def skip_summing(optimizer: Optimizer, is_unique: IsUnique) -> Optimizer:
    """A view of `optimizer`, on the same state, that takes indices as they are if `is_unique`."""
    summing = getattr(getattr(optimizer, _SUMMING, None), "__func__", None)
    if summing is not getattr(Optimizer, _SUMMING):  # It has its own way with repeats.
        return optimizer
    base: type = type(optimizer)
    view: Optimizer = object.__new__(_subclass(base, is_unique))
    view.__dict__ = vars(optimizer)
    return view


@functools.cache
def _subclass(base: type, is_unique: IsUnique) -> type:
    def apply(self: Any, values: tf.Tensor, variable: tf.Variable, indices: tf.Tensor) -> object:
        if is_unique(indices):
            return self._resource_apply_sparse(values, variable, indices)
        return getattr(base, _SUMMING)(self, values, variable, indices)

    return type(base.__name__, (base,), {_SUMMING: apply})

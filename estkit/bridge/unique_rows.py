"""Keeps a v1 optimizer from summing repeated sparse rows where there can be none."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_SUMMING = "_resource_apply_sparse_duplicate_indices"


@contextlib.contextmanager
def trusting(optimizer: Any, is_unique: Callable[[tf.Tensor], bool]) -> Iterator[None]:
    """Inside, `apply_gradients` takes indices as they are if `is_unique` says so."""
    summing: Any = getattr(optimizer, _SUMMING, None)
    is_stock = getattr(summing, "__func__", None) is getattr(tf.compat.v1.train.Optimizer, _SUMMING)
    if not is_stock:  # It has its own way with repeats.
        yield
        return

    def apply(values: tf.Tensor, variable: Any, indices: tf.Tensor) -> Any:
        if is_unique(indices):
            return optimizer._resource_apply_sparse(values, variable, indices)
        return summing(values, variable, indices)

    setattr(optimizer, _SUMMING, apply)
    try:
        yield
    finally:
        delattr(optimizer, _SUMMING)

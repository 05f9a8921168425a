"""Keras 3 layers in a model_fn, which Keras 3 itself was not written for."""

from __future__ import annotations

import collections
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf
import wrapt

from estkit.bridge import keras_state

_COUNTS = "object_name_uids"
_counts_by_graph: weakref.WeakKeyDictionary[tf.Graph, dict[str, int]] = weakref.WeakKeyDictionary()


def support_layers(estimator: ModuleType) -> None:
    """Has every model_fn number its layers from the start, and train their state too."""
    wrapt.wrap_function_wrapper(estimator, "Estimator._call_model_fn", _call_model_fn)


def _call_model_fn(wrapped: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
    state = sys.modules.get("keras.src.backend.common.global_state")
    if state is None:
        return wrapped(*args, **kwargs)
    # Keras 3 counts for the whole thread, so `dense` in training would be `dense_1` in evaluation.
    outer = state.get_global_attribute(_COUNTS)
    graph = tf.compat.v1.get_default_graph()
    counts = _counts_by_graph.setdefault(graph, collections.defaultdict(int))
    state.set_global_attribute(_COUNTS, counts)
    try:
        spec = wrapped(*args, **kwargs)
    finally:
        state.set_global_attribute(_COUNTS, outer)
    if counts and spec.mode == tf.estimator.ModeKeys.TRAIN:
        return keras_state.with_updates(spec)
    return spec

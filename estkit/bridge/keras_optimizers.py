"""Reading a Keras optimizer without running it, whichever Keras it comes from."""

from __future__ import annotations

import copy
import importlib
import types
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.")
_BASES = ("BaseOptimizer", "_BaseOptimizer", "OptimizerV2")


def is_keras_class(cls: type) -> bool:
    return cls.__module__.startswith(_PACKAGES)


def is_keras_optimizer(value: object) -> bool:
    return any(is_keras_class(cls) and cls.__name__ in _BASES for cls in type(value).__mro__)


def settings(optimizer: Any) -> dict[str, Any]:
    """The optimizer's attributes by their constructor names. `get_config` fails inside a graph."""
    attributes = {name.lstrip("_"): value for name, value in vars(optimizer).items()}
    return {**attributes, **attributes.get("hyper", {})}


def plain_value(setting: Any) -> Any:
    """The number in a setting that Keras keeps as a variable; any other setting as it is."""
    variable = _tensorflow_variable(setting)
    if variable is None:
        return setting
    if variable._in_graph_mode:
        initial = tf.get_static_value(variable.initial_value)
        return variable.initial_value if initial is None else float(initial)
    with context.eager_mode():
        return float(variable.numpy())


def forget_variables(optimizer: Any) -> None:
    """Keeps an optimizer made in a graph out of checkpoints, where its names would drift."""
    own = {id(_tensorflow_variable(value)) for value in vars(optimizer).values()}
    graph = tf.compat.v1.get_default_graph()
    variables = graph.get_collection_ref(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
    variables[:] = [variable for variable in variables if id(variable) not in own]


def allow_in_params() -> None:
    """Has Estimator share the optimizers in `params` that its deep copy would fail on."""

    def deepcopy(value: Any) -> Any:
        entries = value.values() if isinstance(value, Mapping) else ()
        shared = [v for v in entries if is_keras_optimizer(v) and "_hyper" not in vars(v)]
        return copy.deepcopy(value, {id(optimizer): optimizer for optimizer in shared})

    module: Any = importlib.import_module("tensorflow_estimator.python.estimator.estimator")
    module.copy = types.SimpleNamespace(copy=copy.copy, deepcopy=deepcopy)


def _tensorflow_variable(value: Any) -> tf.Variable | None:
    if is_keras_class(type(value)):
        value = getattr(value, "_value", None)
    return value if isinstance(value, tf.Variable) else None

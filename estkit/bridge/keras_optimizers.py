"""Reading a Keras optimizer without running it, whichever Keras it comes from."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from estkit.bridge import deprecations

_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.")
_BASES = ("BaseOptimizer", "_BaseOptimizer", "OptimizerV2")


def is_keras_class(cls: type) -> bool:
    """Whether the class is one of Keras's own, and not a user's subclass."""
    return cls.__module__.startswith(_PACKAGES)


def is_keras_optimizer(value: object) -> bool:
    """Recognises one without importing any Keras."""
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


def current_value(setting: Any) -> Any:
    """As `plain_value`, but a variable of the graph is read in every step."""
    variable = _tensorflow_variable(setting)
    if variable is None or not variable._in_graph_mode:
        return plain_value(setting)
    # After `forget_variables`, Keras's own has no value until something assigns one.
    is_set = tf.compat.v1.is_variable_initialized(variable)
    return tf.cond(is_set, variable.read_value, lambda: tf.identity(variable.initial_value))


def given_as_variables(optimizer: Any) -> list[str]:
    """The settings for which the user gave a variable of the graph."""
    if getattr(optimizer, "_hypers_created", False):  # A `legacy` one has made its own.
        return []
    names = inspect.signature(type(optimizer)).parameters
    return [
        name
        for name, value in settings(optimizer).items()
        if name in names and isinstance(value, tf.Variable) and value._in_graph_mode
    ]


def is_legacy(optimizer: object) -> bool:
    """Whether it is from `optimizers.legacy`."""
    return "_hyper" in vars(optimizer)


def forget_variables(optimizer: Any) -> None:
    """Keeps an optimizer made in a graph out of checkpoints, where its names would drift."""
    own = {id(_tensorflow_variable(value)) for value in vars(optimizer).values()}
    graph = tf.compat.v1.get_default_graph()
    variables = graph.get_collection_ref(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
    variables[:] = [variable for variable in variables if id(variable) not in own]


def allow_in_params() -> None:
    """Has an Estimator share the Keras optimizers in its `params`, and copy the rest as before.

    It deep-copies them when it is made, and again in each graph. Keras 2's optimizers hold the
    default strategy, which cannot be copied, and no Keras can read its variables inside a graph.
    """
    estimator = importlib.import_module("tensorflow_estimator.python.estimator.estimator").Estimator
    construct = estimator.__init__

    @functools.wraps(construct)
    def __init__(
        self: object,
        model_fn: object,
        model_dir: object = None,
        config: object = None,
        params: object = None,
        warm_start_from: object = None,
    ) -> None:
        if isinstance(params, Mapping) and _uncopyable(params):
            params = _SharingParams(params)
        with deprecations.silenced():  # On 2.15, a notice would name this line as the caller.
            construct(self, model_fn, model_dir, config, params, warm_start_from)

    estimator.__init__ = __init__


class _SharingParams(dict[str, object]):
    def __deepcopy__(self, memo: dict[int, object]) -> _SharingParams:
        memo.update({id(optimizer): optimizer for optimizer in _uncopyable(self)})
        return _SharingParams(copy.deepcopy(dict(self), memo))


def _uncopyable(params: Mapping[str, object]) -> list[object]:
    """The Keras optimizers in `params`, except `legacy` ones that hold no tensor."""
    return [
        value
        for value in params.values()
        if is_keras_optimizer(value)
        and (not is_legacy(value) or any(map(tf.is_tensor, vars(value)["_hyper"].values())))
    ]


def _tensorflow_variable(value: Any) -> tf.Variable | None:
    if is_keras_class(type(value)):
        value = getattr(value, "_value", None)
    return value if isinstance(value, tf.Variable) else None

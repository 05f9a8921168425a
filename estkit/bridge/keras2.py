"""Gives Estimator the Keras it was written for, whichever one `tf.keras` is for everyone else.

The stock models and heads are Keras 2 code. Under Keras 3 they fail obscurely, so Estimator never
sees it: it gets tf-keras when that is installed, and otherwise placeholders that say what to
install at the moment when Keras is really needed.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
from types import ModuleType
from typing import Any, NoReturn

import tensorflow as tf
from tensorflow.python.keras.utils import losses_utils

V1_LEGACY = "tf_keras.api._v1.keras.__internal__.legacy"

_RELEASE = ".".join(tf.__version__.split(".")[:2])
_FIX = f"needs Keras 2, the estkit[legacy] extra. Run: pip install 'tf-keras=={_RELEASE}.*'"


@functools.cache
def is_installed() -> bool:
    return importlib.util.find_spec("tf_keras") is not None


def source() -> str:
    """The package with Keras 2's code, or else the remains of it inside TensorFlow."""
    if is_installed():
        return "tf_keras.src"
    return "keras.src" if _RELEASE == "2.15" else "tensorflow.python.keras"


@functools.cache
def tensorflow_with_keras_2() -> Any:
    """TensorFlow as Estimator's own modules see it."""
    keras_v1: object
    keras_v2: object
    if is_installed():
        keras_v1, keras_v2 = (importlib.import_module(f"tf_keras.api._v{n}.keras") for n in (1, 2))
    else:
        # Multi-worker early stopping wants one constant initializer from Keras, and nothing else.
        keras_v1 = keras_v2 = _View(_placeholder("keras"), initializers=tf.compat.v1.initializers)
    compat = _View(
        tf.compat, v1=_View(tf.compat.v1, keras=keras_v1), v2=_View(tf.compat.v2, keras=keras_v2)
    )
    # Estimator wants a few names from here, and `tf.losses` would import Keras 3 for them.
    losses = _View(tf.losses, Reduction=losses_utils.ReductionV2)
    return _View(tf, keras=keras_v2, compat=compat, losses=losses)


def absent_module(name: str) -> ModuleType:
    """Stands in for a part of `tf.compat.v1` that lives in Keras 2."""

    def missing(attribute: str) -> NoReturn:
        raise AttributeError(f"{name}.{attribute} {_FIX}")

    module = ModuleType(name)
    vars(module)["__getattr__"] = missing
    return module


class _View:
    """A module with some attributes replaced."""

    def __init__(self, module: object, **replacements: object) -> None:
        vars(self).update(replacements, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Placeholder(type):
    """Any name in Keras. It can be subclassed and given to `isinstance`, but not called."""

    def __getattr__(cls, name: str) -> _Placeholder:
        if name.startswith("_") and name != "__internal__":
            raise AttributeError(name)
        return _placeholder(f"{cls.__name__}.{name}")

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise ImportError(
            f"This part of tf.estimator (it uses {cls.__name__}) {_FIX} The estimators and heads "
            "in estkit itself need no Keras."
        )


@functools.cache
def _placeholder(name: str) -> _Placeholder:
    return _Placeholder(name, (), {})

"""Gives `tf.estimator` estkit's boosted trees, in place of those that TensorFlow 2.9 removed."""

from __future__ import annotations

import importlib
from types import ModuleType

_NAMES = ("BoostedTreesClassifier", "BoostedTreesEstimator", "BoostedTreesRegressor")


def attach(api: ModuleType) -> None:
    """They load on first use."""

    def find(name: str) -> object:
        if name not in _NAMES:
            raise AttributeError(f"module {api.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("estkit"), name)

    vars(getattr(api, "_tfmw_wrapped_module", api))["__getattr__"] = find

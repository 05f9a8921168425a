"""Estimator model_fns, heads and training tools for today's TensorFlow.

Importing estkit makes `tf.estimator` work. Its public names load on first use, so the import
itself does not start TensorFlow.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from estkit import bridge

__version__ = "0.1.0"

_SUBMODULES = (
    "data",
    "export",
    "extenders",
    "gradients",
    "heads",
    "layers",
    "learning",
    "models",
    "moving_average",
    "optimizers",
    "pipeline",
    "schedules",
    "training",
)
_HOMES = {
    "DNNClassifier": "estimators",
    "DNNEstimator": "estimators",
    "DNNRegressor": "estimators",
    "MovingAverageOptimizer": "moving_average",
    "Predictor": "predictor",
    "RMSPropApplier": "rmsprop_applier",
    "RNNClassifier": "estimators",
    "RNNEstimator": "estimators",
    "UsageError": "errors",
    "dnn_model_fn": "models.dnn",
    "rnn_model_fn": "models.rnn",
}
__all__ = [*_SUBMODULES, *_HOMES]

if TYPE_CHECKING:
    from estkit import (
        data,
        export,
        extenders,
        gradients,
        heads,
        layers,
        learning,
        models,
        moving_average,
        optimizers,
        pipeline,
        schedules,
        training,
    )
    from estkit.errors import UsageError
    from estkit.estimators import (
        DNNClassifier,
        DNNEstimator,
        DNNRegressor,
        RNNClassifier,
        RNNEstimator,
    )
    from estkit.models.dnn import dnn_model_fn
    from estkit.models.rnn import rnn_model_fn
    from estkit.moving_average import MovingAverageOptimizer
    from estkit.predictor import Predictor
    from estkit.rmsprop_applier import RMSPropApplier


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"estkit.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"estkit.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'estkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


bridge.install()

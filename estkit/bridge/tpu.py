"""Lets the real `TPUEstimator` run on CPUs and GPUs, where TensorFlow has dropped its TPU half.

This module also stands in for the three that Estimator imports and only a TPU would use.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import wrapt

REMOVED = tuple(
    f"tensorflow.python.tpu.{name}"
    for name in ("session_support", "tpu_embedding", "tpu_embedding_gradient")
)


def _refuse(what: str, fix: str) -> NoReturn:
    raise NotImplementedError(
        f"{what} needs TensorFlow 2.15: later releases dropped the code behind it. {fix}"
    )


class _EmbeddingParameters:
    """Can be imported, subclassed and passed to `isinstance`, but never made."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        _refuse(f"A TPU embedding ({type(self).__name__})", "Use tf.feature_column's embeddings.")


class AdagradParameters(_EmbeddingParameters): ...


class AdamParameters(_EmbeddingParameters): ...


class FtrlParameters(_EmbeddingParameters): ...


class MomentumParameters(_EmbeddingParameters): ...


class ProximalAdagradParameters(_EmbeddingParameters): ...


class RMSPropParameters(_EmbeddingParameters): ...


class StochasticGradientDescentParameters(_EmbeddingParameters): ...


def refuse_tpus(tpu_estimator: ModuleType) -> None:
    """Makes `use_tpu=True` an error before anything looks for a TPU."""

    def init(wrapped: Callable[..., None], _: object, args: Any, kwargs: Any) -> None:
        call = inspect.signature(wrapped).bind(*args, **kwargs)
        call.apply_defaults()
        if call.arguments["use_tpu"]:
            _refuse("TPUEstimator(use_tpu=True)", "Pass use_tpu=False to run on CPUs and GPUs.")
        wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(tpu_estimator, "TPUEstimator.__init__", init)

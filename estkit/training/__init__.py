"""A run loop for any Estimator: the best checkpoint, early stopping, crash safety and clusters.

Names load on first use, so `role`, `lock`, `stop_signals` and `wait_for` do not start TensorFlow.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from estkit.training.cluster import serve_parameters, strategy
    from estkit.training.evaluator import Evaluator
    from estkit.training.job import wait_for
    from estkit.training.locking import lock
    from estkit.training.recovery import recover
    from estkit.training.roles import Role, role
    from estkit.training.run import FitResult, fit
    from estkit.training.scoreboard import best_checkpoint
    from estkit.training.signals import stop_signals
    from estkit.training.trainer import Position

__all__ = [
    "Evaluator",
    "FitResult",
    "Position",
    "Role",
    "best_checkpoint",
    "fit",
    "lock",
    "recover",
    "role",
    "serve_parameters",
    "stop_signals",
    "strategy",
    "wait_for",
]
_HOMES = {
    "Evaluator": "evaluator",
    "FitResult": "run",
    "Position": "trainer",
    "Role": "roles",
    "best_checkpoint": "scoreboard",
    "fit": "run",
    "lock": "locking",
    "recover": "recovery",
    "role": "roles",
    "serve_parameters": "cluster",
    "stop_signals": "signals",
    "strategy": "cluster",
    "wait_for": "job",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

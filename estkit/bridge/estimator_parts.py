"""What the run loop needs from an Estimator and that it does not make public."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple


class EvaluationGraph(NamedTuple):
    scaffold: Any
    update_op: Any
    metrics: dict[str, Any]
    hooks: list[Any]


def warm_start_settings(estimator: Any) -> Any:
    return estimator._warm_start_settings


def build_evaluation(estimator: Any, input_fn: Callable[..., Any]) -> EvaluationGraph:
    """Builds, in the default graph, what `estimator.evaluate` runs on a checkpoint locally."""
    local = copy.copy(estimator)
    local._eval_distribution = local._warm_start_settings = None
    return EvaluationGraph(*local._evaluate_build_graph(input_fn, hooks=[]))

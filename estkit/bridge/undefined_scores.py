"""Makes `BestExporter` and early stopping rank NaN last. Nothing would beat it otherwise."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import wrapt

_Scores = Mapping[str, Any]


def repair_exporter(exporter: ModuleType) -> None:
    """Has `BestExporter` rank NaN last, whichever score its `compare_fn` reads."""

    def construct(wrapped: Callable[..., None], instance: Any, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        instance._compare_fn = functools.partial(_is_better, instance._compare_fn)

    wrapt.wrap_function_wrapper(exporter, "BestExporter.__init__", construct)


def repair_early_stopping(early_stopping: Any) -> None:
    """Has `stop_if_no_increase_hook` and `stop_if_no_decrease_hook` rank NaN last."""

    def hook(
        estimator: Any,
        metric_name: str,
        max_steps_without_improvement: int,
        higher_is_better: bool,
        eval_dir: str | None,
        min_steps: int,
        **schedule: int | None,
    ) -> Any:
        def has_stalled() -> bool:
            history = early_stopping.read_eval_metrics(eval_dir or estimator.eval_dir())
            steps = [step for step in history if step >= min_steps]
            best, best_step = -math.inf, min(steps, default=0)
            for step in steps:
                if (score := history[step][metric_name] * (1 if higher_is_better else -1)) > best:
                    best, best_step = score, step
                if step - best_step >= max_steps_without_improvement:
                    message = "Stopping at step %d: %s has not improved since step %d."
                    early_stopping.tf.get_logger().info(message, step, metric_name, best_step)
                    return True
            return False

        return early_stopping.make_early_stopping_hook(estimator, has_stalled, **schedule)

    early_stopping._stop_if_no_metric_improvement_hook = hook


def _is_better(
    compare: Callable[..., bool], best_eval_result: _Scores, current_eval_result: _Scores
) -> bool:
    """Whether the current scores beat the best, with each NaN taken as the worst value."""
    return any(
        all(
            compare(best_eval_result=best, current_eval_result=current)
            for current in _extremes(current_eval_result)
        )
        for best in _extremes(best_eval_result)
    )


def _extremes(scores: _Scores) -> list[_Scores]:
    """Copies with NaN as -inf and as inf, since only `compare_fn` knows which is worse."""
    undefined = [k for k, v in scores.items() if isinstance(v, numbers.Real) and math.isnan(v)]
    if not undefined:
        return [scores]
    return [{**scores, **dict.fromkeys(undefined, limit)} for limit in (-math.inf, math.inf)]

"""Warns when a model is no better than a rule that needs no training."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from estkit.data import Kind, Schema
from estkit.errors import warn_once
from estkit.formats.files import Json
from estkit.pipeline.feed.rows import label_items
from estkit.pipeline.model import Model
from estkit.pipeline.scoring.scorer import Scores
from estkit.pipeline.tasks._base import Task

# Picking the best of many checkpoints gains about this share of the error on noise alone.
_GAIN_BY_CHANCE = 0.02


def warn_unless_better(
    model: Model, scores: Scores, scored_on: str, sample: pa.RecordBatch
) -> None:
    """`sample` has the rows that were scored, or some of them."""
    _compare_with_constant(model.task, scores.metrics, scores.baseline, scored_on)
    if None not in (scores.baseline.get("rmse"), scores.metrics.get("rmse")):
        _compare_with_inputs(sample, model.run.schema, scores.metrics["rmse"])


def _compare_with_constant(task: Task, metrics: Json, baseline: Json, scored_on: str) -> None:
    """Compares the selection metric and, at the default threshold, the main score too."""
    rule = task.baseline_rule

    def warn(verdict: str, name: str, advice: str) -> None:
        warn_once(
            f"The model {verdict} the baseline, which always predicts {rule}: its {name} on "
            f"{scored_on} is {metrics[name]:.4g}, against {baseline[name]:.4g}. {advice}"
        )

    chosen, main = task.selection_metric, task.headline_metrics[0]
    if any(scores.get(name) is None for scores in (metrics, baseline) for name in (chosen, main)):
        return
    gain = (metrics[chosen] - baseline[chosen]) * (1 if task.higher_is_better else -1)
    is_tied = main != chosen and task.decision.threshold == 0.5 and metrics[main] <= baseline[main]
    if gain <= _GAIN_BY_CHANCE * abs(baseline[chosen]):
        verdict = "does not beat" if gain <= 0 or is_tied else "barely beats"
        advice = "Its inputs may say little about the label, or it may need more rows or steps."
        warn(verdict, main if is_tied else chosen, advice)
    elif is_tied and task.label.classes:
        advice = "Try --threshold auto." if task.takes_threshold else "It may need more rows."
        warn("does not beat", main, f"Its probabilities are better. {advice}")


def _compare_with_inputs(sample: pa.RecordBatch, schema: Schema, rmse: float) -> None:
    """A model of a number should beat copying an input, such as the last value of a series."""
    labels = label_items(sample, schema)
    if not labels.weights.any():
        return
    errors = (
        (np.sqrt(np.average(np.square(values - labels.values), weights=labels.weights)), name)
        for name, values in _numeric_inputs(sample, schema)
        if not np.isnan(values).any()
    )
    error, name = min(errors, default=(np.inf, ""))
    if error < rmse:
        warn_once(
            f"The model does not beat the baseline of repeating {name}: its rmse is {rmse:.4g}, "
            f"against {error:.4g}. Try the change from that value as the label."
        )


def _numeric_inputs(sample: pa.RecordBatch, schema: Schema) -> Iterator[tuple[str, np.ndarray]]:
    for column in schema.features:
        values = sample[column.name]
        if column.kind is Kind.NUMBER:
            yield f"the column {column.name!r}", values.to_numpy(zero_copy_only=False)
        elif column.kind is Kind.NUMERIC_SEQUENCE:
            lengths = values.value_lengths().fill_null(0).to_numpy()
            flat = values.flatten().to_numpy(zero_copy_only=False)
            for back in range(1, column.width + 1) if lengths.all() else ():
                yield f"the last value of {column.name!r}", flat[np.cumsum(lengths) - back]

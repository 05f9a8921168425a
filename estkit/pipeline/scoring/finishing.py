"""What follows the last step: the threshold, the export, the scores and the record of them."""

from __future__ import annotations

import dataclasses

import numpy as np

from estkit import training
from estkit.data import notices
from estkit.errors import UsageError
from estkit.pipeline import trained
from estkit.pipeline.feed.datasets import Dataset, Datasets
from estkit.pipeline.model import Model
from estkit.pipeline.scoring import baselines, curves
from estkit.pipeline.scoring.metrics import Scorer
from estkit.pipeline.scoring.rows import RowScorer, intervals_of
from estkit.pipeline.scoring.validation import ScoredRows
from estkit.pipeline.store.directory import RESULT_FILE, VALIDATION_FILE, Run
from estkit.pipeline.store.result import Record, Result


def finish(model: Model, datasets: Datasets, fitted: training.FitResult) -> Result:
    result = Result(None, fitted.global_step, fitted.best_step, fitted.stop)
    if (checkpoint := fitted.best_checkpoint) is None:
        return result
    (name, first), *others = (datasets.evaluation or {"training": datasets.training}).items()
    if model.run.settings.threshold == "auto":
        model = Model(model.run, _best_threshold(model, checkpoint, first))
    export_dir = trained.export_best(model, checkpoint)

    baseline = datasets.training.baseline
    with Scorer(model, first.spool, final=True, baseline=baseline) as score:
        scores = score(checkpoint)
        raw_metrics = score(checkpoint, raw_weights=True).metrics if model.averages else {}
    eval_metrics = {name: scores.metrics}
    for other, dataset in others:
        with Scorer(model, dataset.spool) as score:
            eval_metrics[other] = score(checkpoint).metrics
    baselines.warn_unless_better(model, scores, name, first.sample.batch)
    outcomes = RowScorer(model, checkpoint)(first.sample.batch) if datasets.evaluation else None
    validation = ScoredRows(first.sample.positions, outcomes) if datasets.evaluation else None

    result = dataclasses.replace(
        result,
        export_dir=str(export_dir),
        scored_on=name,
        metrics=scores.metrics,
        raw_metrics=raw_metrics,
        eval_metrics=eval_metrics,
        classes=model.task.label.classes,
        confusion=scores.confusion,
        headline_metrics=model.task.headline_metrics,
        baseline_metrics=scores.baseline,
        intervals=intervals_of(outcomes, first),
        warnings=tuple(dict.fromkeys([*model.run.source.warnings, *notices.so_far()])),
        advice=model.family.advice(model.run),
        exported_values=_exported_values(model.run),
        **model.task.stated_decision(),
    )
    _record(model, result, validation, baseline)
    return result


def _exported_values(run: Run) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for encoder in run.encoding.encoders:
        if kind := encoder.keeps:
            found[kind] = (*found.get(kind, ()), *encoder.specs())
    label = run.schema.label
    return found | ({"classes": (label.name,)} if label and label.classes else {})


def _best_threshold(model: Model, checkpoint: str, validation: Dataset) -> float | None:
    outcomes = RowScorer(model, checkpoint)(validation.sample.batch)
    events = outcomes.events() if outcomes else None
    threshold = curves.best_f1_threshold(events) if events else None
    if threshold is None:
        notices.warn_once(
            "--threshold auto found no positive among the validation rows, and leaves it at 0.5."
        )
    return threshold


def _record(
    model: Model, result: Result, validation: ScoredRows | None, baseline: np.ndarray | None
) -> None:
    directory = model.run.directory
    try:
        if validation:
            validation.save(directory / VALIDATION_FILE)
        logits = None if baseline is None else baseline.tolist()
        Record.of(result, logits).save(directory / RESULT_FILE)
    except OSError as error:
        raise UsageError(f"Cannot write to {directory}: {error.strerror or error}.") from None

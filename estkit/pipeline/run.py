"""`train`: from files to a scored and exported model."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import tensorflow as tf

from estkit import training
from estkit.bridge import deprecations
from estkit.bridge.run_config import ClusterConfig
from estkit.data import Data, notices
from estkit.errors import UsageError
from estkit.formats.files import PathLike
from estkit.pipeline import new_classes, trained
from estkit.pipeline.datasets import DatasetMaker, Datasets
from estkit.pipeline.evaluation import score, tune, warn_unless_better
from estkit.pipeline.feed import batches
from estkit.pipeline.model import Model
from estkit.pipeline.preparation import new_run, resuming, warm_start
from estkit.pipeline.result import Result, StoredResult
from estkit.pipeline.scoring.validation import ScoredRows
from estkit.pipeline.settings import Settings, checked_params, with_text_names
from estkit.pipeline.store import migrations
from estkit.pipeline.store.directory import (
    RESULT_FILE,
    RUN_FILE,
    VALIDATION_FILE,
    Run,
    claim,
    holds_run,
)
from estkit.training import job, scoreboard
from estkit.training.locking import model_directory

_FEWEST_STEPS_BETWEEN, _MOST_STEPS_BETWEEN = 25, 2000
_PATIENCE_EVALUATIONS, _PATIENCE_STEPS = 5, 500

_log = logging.getLogger("estkit")


@notices.once()
@deprecations.silenced()
def train(
    train_data: Data,
    label: Hashable | Sequence[Hashable],
    model_dir: PathLike,
    *,
    progress: bool = True,
    **settings: object,
) -> Result | None:
    """Trains a model on some data, and exports its best checkpoint. A second call resumes.

    Args:
        train_data: A file, a glob or a folder of Parquet; or a frame or an Arrow table.
        label: The column to predict. It may be None with `schema`, on resuming, and for
            CoNLL and fastText files.
        model_dir: Where the checkpoints, the settings and the export go.
        progress: Whether to show a progress bar on standard error.
        **settings: The fields of `Settings`, and any other flag of `estkit train`.

    Returns:
        The result; in a cluster, None on every task but the chief, and those exit on a signal.

    Raises:
        UsageError: For a mistake in the files or the settings.

    >>> import tempfile, estkit, pyarrow as pa
    >>> rows = pa.table({"x": [x / 10 for x in range(100)], "level": ["low"] * 50 + ["high"] * 50})
    >>> result = train(rows, "level", tempfile.mkdtemp(), max_steps=50, dropout=0)
    >>> estkit.Predictor(result.export_dir).predict([{"x": 9.0}])[0]["prediction"]
    'high'
    """
    label, settings = new_run.only_label(label, train_data), with_text_names(settings, train_data)
    given, directory, role = Settings.of(settings), model_directory(model_dir), training.role()
    given = dataclasses.replace(given, params=checked_params(given.params))
    if role.type == "ps":
        with training.stop_signals() as stop:
            training.serve_parameters(model_dir)
        _exit_if_signalled(stop.signal)
        return None
    with ExitStack() as stack:
        if role.is_chief:
            stack.enter_context(claim(directory))
        else:
            job.await_preparation(directory / RUN_FILE, role)
        with job.preparing(directory, role) if role.is_chief else nullcontext():
            model, datasets = prepare(train_data, label, directory, given, stack)
            strategy = training.strategy(model.run.settings.strategy)
            if role.is_chief:
                _begin(model, datasets)
        stop = stack.enter_context(training.stop_signals())
        fitted = _fit(model, datasets, strategy, progress)
        if fitted is None:
            _exit_if_signalled(stop.signal)
            return None
        result = _finish(model, datasets, fitted)
        return dataclasses.replace(result, signal=stop.signal if fitted.stop == "signal" else None)


def prepare(
    train_data: Data, label: str | None, directory: Path, given: Settings, stack: ExitStack
) -> tuple[Model, Datasets]:
    """A new or resumed run's model and rows. The rows stay open until `stack` closes."""
    with ExitStack() as reading:
        if holds_run(directory):
            run = resuming.resumed(Run.load(directory), train_data, label, given)
            _log.info("Resuming the run in %s.", directory)
            split = new_run.split_again(train_data, run, reading)
        else:
            run, split = new_run.new_run(train_data, label, directory, given, reading)
        options = dataclasses.replace(run.settings.read_options, skip_rows=None)
        model = new_classes.found_in(Model(run), run.settings.eval_sets.values(), options)
        return model, DatasetMaker(model, stack).for_training(split)


def _begin(model: Model, datasets: Datasets) -> None:
    run = model.run
    if run.settings.warm_start_from and not holds_run(run.directory):
        _start_warm(model, datasets)
    run.save()
    scoreboard.migrate(run.directory, migrations.of_scores(run.source.first_format))
    _log.info(_describe(run.settings, datasets))


def _start_warm(model: Model, datasets: Datasets) -> None:
    source = Run.load(str(model.run.settings.warm_start_from))
    checkpoint = warm_start.write_weights(source, model, datasets.training.spool)
    for name, dataset in list(datasets.evaluation.items())[:1]:
        metrics = score(model, dataset, checkpoint).metrics
        main = next(key for key in model.task.headline_metrics if key in metrics)
        _log.info("Before the first step, %s %s is %.4g.", name, main, metrics[main] or 0)


def _exit_if_signalled(number: int | None) -> None:
    """A cluster's scheduler restarts a pre-empted task only if it does not exit with 0."""
    if number is not None:
        raise SystemExit(128 + number)


def _fit(
    model: Model, datasets: Datasets, strategy: tf.distribute.Strategy | None, progress: bool
) -> training.FitResult | None:
    settings = model.run.settings
    batch_size, seed = settings.batch_size, settings.seed
    assert batch_size is not None and seed is not None  # noqa: PT018
    accumulated = max(settings.params.get("accumulate_steps") or 1, 1)
    # A multi-worker strategy knows only this task's replicas until training starts.
    replicas = strategy.num_replicas_in_sync * training.role().trainers if strategy else 1
    batches_per_step = accumulated * replicas
    epoch = batches.batches_per_epoch(datasets.training.spool, batch_size) / batches_per_step
    interval, patience, max_steps = _schedule(model, epoch)

    def train_input(position: training.Position) -> tf.data.Dataset:
        start = position.batches * accumulated * position.shards + position.shard
        return batches.training_batches(
            datasets.training.spool, batch_size, seed, start=start, stride=position.shards
        )

    config = ClusterConfig(
        model_dir=str(model.run.directory),
        tf_random_seed=seed,
        save_checkpoints_steps=interval,
        keep_checkpoint_max=3,
        train_distribute=strategy,
    )
    return training.fit(
        model.estimator(config, warm_start.settings_for(model.run)),
        train_input,
        {
            name: functools.partial(batches.evaluation_batches, dataset.spool)
            for name, dataset in datasets.evaluation.items()
        },
        max_steps=max_steps,
        metric=model.task.selection_metric,
        higher_is_better=model.task.higher_is_better,
        patience=patience if patience and datasets.evaluation else None,
        tolerance=settings.tolerance or 0.0,
        progress=progress,
    )


def _schedule(model: Model, steps_per_epoch: float) -> tuple[int, int, int]:
    """The steps between checkpoints, the patience and the last step, each as set or by default."""
    settings, usual_limit = model.run.settings, model.family.max_steps(model.run, steps_per_epoch)
    epoch = min(max(math.ceil(steps_per_epoch), _FEWEST_STEPS_BETWEEN), _MOST_STEPS_BETWEEN)
    interval, patience = settings.save_checkpoints_steps or epoch, settings.patience
    if patience is None:
        patience = max(_PATIENCE_EVALUATIONS, math.ceil(_PATIENCE_STEPS / interval))
    limits = settings.max_steps, math.ceil((settings.epochs or 0) * steps_per_epoch)
    return interval, patience, min(filter(None, limits), default=usual_limit)


def _finish(model: Model, datasets: Datasets, fitted: training.FitResult) -> Result:
    """Exports the best checkpoint, scores it, and stores the result."""
    run, result = model.run, Result(None, fitted.global_step, fitted.best_step, fitted.stop)
    if (checkpoint := fitted.best_checkpoint) is None:
        return result
    (name, first), *others = (datasets.evaluation or {"training": datasets.training}).items()
    if model.needs_tuning:
        model = Model(run, tune(model, datasets, checkpoint))
    export_dir = trained.export_best(model, checkpoint)

    baseline = datasets.training.baseline
    scores = score(model, first, checkpoint, final=True, baseline=baseline, raw_too=model.averages)
    other_metrics = {other: score(model, dataset, checkpoint).metrics for other, dataset in others}
    warn_unless_better(model, scores, name, first.sample.batch)

    result = dataclasses.replace(
        result,
        export_dir=str(export_dir),
        scored_on=name,
        metrics=scores.metrics,
        raw_metrics=scores.raw_metrics,
        eval_metrics={name: scores.metrics, **other_metrics},
        classes=model.task.label.scored_classes,
        confusion=scores.confusion,
        headline_metrics=model.task.headline_metrics,
        baseline_metrics=scores.baseline,
        intervals=scores.intervals if datasets.evaluation else {},
        warnings=tuple(dict.fromkeys([*run.source.warnings, *notices.so_far()])),
        loss=run.settings.loss,
        advice=model.family.advice(run),
        exported_values=_exported_values(run),
        **model.task.stated_decision(),
    )
    try:
        if datasets.evaluation:
            rows = ScoredRows(first.sample.positions, scores.outcomes)
            rows.save(run.directory / VALIDATION_FILE)
        logits = None if baseline is None else baseline.tolist()
        StoredResult(result, logits).save(run.directory / RESULT_FILE)
    except OSError as error:
        raise UsageError(f"Cannot write to {run.directory}: {error.strerror or error}.") from None
    return result


def _exported_values(run: Run) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for encoder in run.encoding.encoders:
        if kind := encoder.keeps:
            found[kind] = (*found.get(kind, ()), *encoder.specs())
    named = tuple(label.name for label in run.schema.labels if label.classes)
    return found | ({"classes": named} if named else {})


def _describe(settings: Settings, datasets: Datasets) -> str:
    sets = {"training": datasets.training, **datasets.evaluation}
    rows = ", ".join(f"{each.spool.rows:,} {name}" for name, each in sets.items())
    chosen = {"batch_size": settings.batch_size, **settings.params}
    listed = ", ".join(f"{key}={value}" for key, value in chosen.items())
    return f"Rows: {rows}.\n{str(settings.model).upper()}: {listed}"

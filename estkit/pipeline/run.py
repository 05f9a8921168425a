"""`train`: from files to a scored and exported model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estkit import training
from estkit.errors import UsageError
from estkit.files import PathLike
from estkit.pipeline import batches, defaults, preparation, scores, store
from estkit.pipeline.model import Model, local_config
from estkit.pipeline.preparation import Datasets
from estkit.pipeline.result import Result
from estkit.pipeline.settings import Settings, request, resumed
from estkit.pipeline.store import Setup
from estkit.pipeline.trained import TrainedModel

_log = logging.getLogger("estkit")


def train(
    train_data: PathLike,
    label: str | None,
    model_dir: PathLike,
    *,
    progress: bool = True,
    **settings: Any,
) -> Result | None:
    """Trains a model on a file or glob, and exports its best checkpoint. A second call resumes.

    Args:
        train_data: A CSV, TSV, JSON Lines, Parquet or TFRecord file, or a glob of them.
        label: The column to predict. It may be None when `schema` is given.
        model_dir: Where the checkpoints, the settings and the export go.
        progress: Whether to show a progress bar on standard error.
        **settings: The fields of `Settings`.

    Returns:
        The result; in a cluster, None on every task but the chief, and those exit on a signal.

    Raises:
        UsageError: For a mistake in the files or the settings.
    """
    chosen, directory, role = Settings(**settings), Path(model_dir), training.role()
    if role.type == "ps":
        with training.stop_signals() as stop:
            training.serve_parameters(model_dir)
        _exit_if_signalled(stop.signal)
        return None
    given = request(train_data, label, chosen)
    with contextlib.ExitStack() as stack:
        if role.is_chief:
            stack.enter_context(store.claim(directory))
        else:
            training.wait_for(directory / store.RUN_FILE)
        if store.holds_run(directory):
            setup = Setup.load(directory)
            setup = Setup(setup.schema, setup.encoding, resumed(setup.settings, given, directory))
            _log.info("Resuming the run in %s.", directory)
        else:
            schema = preparation.choose_schema(train_data, given, chosen)
            _log.info(schema.describe())
            setup = preparation.set_up(train_data, schema, given)
        strategy = training.strategy(setup.settings.get("strategy"))
        datasets = preparation.load(train_data, chosen.eval_sets, setup)
        stack.callback(datasets.close)
        if role.is_chief:
            if "params" in given and not store.holds_run(directory):
                _try_params(setup, datasets)
            setup.save(directory)
            _log.info(_describe(setup, datasets))
        stop = stack.enter_context(training.stop_signals())
        fitted = _fit(setup, datasets, directory, strategy, progress)
        if fitted is None:
            _exit_if_signalled(stop.signal)
            return None
        result = _finish(TrainedModel(directory, setup), datasets, fitted)
        return dataclasses.replace(result, signal=stop.signal if fitted.stop == "signal" else None)


def _exit_if_signalled(number: int | None) -> None:
    """A cluster's scheduler restarts a pre-empted task only if it does not exit with 0."""
    if number is not None:
        raise SystemExit(128 + number)


def _try_params(setup: Setup, datasets: Datasets) -> None:
    """Builds the training graph once, so that a mistaken param is refused before it is stored."""
    config = local_config(tf_random_seed=0)
    with tf.Graph().as_default():
        tf.compat.v1.train.create_global_step()
        dataset = batches.training_batches(datasets.training, batch_size=1, seed=0)
        features, labels = tf.compat.v1.data.make_initializable_iterator(dataset).get_next()
        model = Model(setup.schema, setup.encoding)
        try:
            model.spec(features, labels, "train", setup.settings["params"], config)
        except (ValueError, TypeError) as error:
            raise UsageError(str(error)) from None


def _fit(
    setup: Setup, datasets: Datasets, directory: Path, strategy: Any, progress: bool
) -> training.FitResult | None:
    settings, params = setup.settings, setup.settings["params"]
    assert setup.schema.label is not None
    accumulated = params.get("accumulate_steps", 1)
    # A multi-worker strategy knows only this task's replicas until training starts.
    replicas = strategy.num_replicas_in_sync * training.role().trainers if strategy else 1
    per_step = accumulated * replicas
    epoch = batches.batches_per_epoch(datasets.training, settings["batch_size"]) / per_step

    def train_input(position: training.Position) -> tf.data.Dataset:
        return batches.training_batches(
            datasets.training,
            settings["batch_size"],
            settings["seed"],
            start=position.batches * accumulated * position.shards + position.shard,
            stride=position.shards,
        )

    interval = settings.get("save_checkpoints_steps") or defaults.save_checkpoints_steps(epoch)
    patience = settings.get("patience", defaults.patience(interval))
    limits = (settings.get("max_steps"), math.ceil((settings.get("epochs") or 0) * epoch))
    config = tf.estimator.RunConfig(
        model_dir=str(directory),
        tf_random_seed=settings["seed"],
        save_checkpoints_steps=interval,
        keep_checkpoint_max=3,
        train_distribute=strategy,
    )
    return training.fit(
        Model(setup.schema, setup.encoding).estimator(params, config),
        train_input,
        {
            name: functools.partial(batches.evaluation_batches, spool)
            for name, spool in datasets.evaluation.items()
        },
        max_steps=min(filter(None, limits), default=defaults.max_steps(setup.encoding, epoch)),
        metric=scores.selection_metric(setup.schema.label.task),
        patience=patience if patience and datasets.evaluation else None,
        progress=progress,
    )


def _finish(model: TrainedModel, datasets: Datasets, fitted: training.FitResult) -> Result:
    steps = (fitted.global_step, fitted.best_step, fitted.stop)
    checkpoint = fitted.best_checkpoint
    if checkpoint is None:
        return Result(None, *steps)
    export_dir = str(model.export_best(checkpoint))
    name, spool = next(iter(datasets.evaluation.items()), ("training", datasets.training))
    with model.scorer(spool, confusion=True) as score:
        metrics = score(checkpoint)
        raw_metrics = score(checkpoint, raw_weights=True) if model.averages else {}
    confusion = metrics.pop(scores.CONFUSION, None)
    raw_metrics.pop(scores.CONFUSION, None)
    by_set = {
        other: {**found, "examples": datasets.evaluation[other].rows}
        for other, found in fitted.metrics.items()
        if other in datasets.evaluation
    }
    by_set[name] = metrics
    return Result(export_dir, *steps, name, metrics, raw_metrics, by_set, model.classes, confusion)


def _describe(setup: Setup, datasets: Datasets) -> str:
    sets: Mapping[str, Any] = {"training": datasets.training, **datasets.evaluation}
    rows = ", ".join(f"{spool.rows:,} {name}" for name, spool in sets.items())
    settings = {"batch_size": setup.settings["batch_size"], **setup.settings["params"]}
    listed = ", ".join(f"{key}={value}" for key, value in settings.items())
    return f"Rows: {rows}.\n{setup.settings['model'].upper()}: {listed}"

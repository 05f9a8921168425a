"""The two fits of a run: one that the validation rows watch, and one that learns from them too."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit import training
from estkit.pipeline import network, trees
from estkit.pipeline.datasets import DatasetMaker, Datasets
from estkit.pipeline.model import TREE_SHARE, Model
from estkit.pipeline.preparation import new_run, warm_start
from estkit.pipeline.store.directory import ENCODING_FILE, REFIT, SCORED
from estkit.pipeline.trees import Trees
from estkit.runtime.tensor_files import write_checkpoint
from estkit.training import checkpoints, job
from estkit.training.events import EventWriter
from estkit.training.signals import StopRequest

_log = logging.getLogger("estkit")


class Watched(NamedTuple):
    """The first fit. Its `best_checkpoint` has the network and any `trees`.

    Attributes:
        replicas: How many batches each of the network's steps took.
    """

    fitted: training.FitResult
    trees: Trees | None
    replicas: int


def fit(
    model: Model,
    datasets: Datasets,
    strategy: tf.distribute.Strategy | None,
    stop: StopRequest,
    progress: bool,
) -> Watched | None:
    """The network and then the trees, which the chief grows alone. None on the other tasks."""
    directory, family = model.run.directory, model.family
    if family.has_network:
        fitted = network.fit(model, datasets, strategy, progress)
    else:
        fitted = training.FitResult(0, 0, None, {}, "max_steps", [])
        fitted = fitted if job.without_steps(directory, training.role(), stop) else None
    if fitted is None:
        return None
    best, replicas = fitted.best_checkpoint, network.replicas(strategy)
    if not family.has_trees or (family.has_network and best is None):
        return Watched(fitted, None, replicas)
    name, validation = next(iter(datasets.evaluation.items()), ("", None))
    grown = trees.chosen(model, datasets.training, validation, best, stop, progress)
    if not family.has_network:
        tried = len(grown.losses[""])
        fitted = dataclasses.replace(fitted, global_step=tried, best_step=grown.rounds)
        if grown.rounds < tried < trees.most_rounds(model):
            fitted = dataclasses.replace(fitted, stop="patience")
        _write_curves(directory, grown, name)
    path = _write_weights(directory / SCORED, best, grown, fitted.best_step)
    ended = "signal" if stop else fitted.stop
    return Watched(dataclasses.replace(fitted, best_checkpoint=path, stop=ended), grown, replicas)


def refit(
    model: Model, datasets: Datasets, watched: Watched, stop: StopRequest, progress: bool
) -> tuple[Model, str] | None:
    """The same model from all the rows, for as many passes. None if it is not due, or is stopped.

    The network's part resumes, and goes on if the first fit has since found a later best.
    """
    run, weights, split = model.run, model.run.directory / REFIT, datasets.split
    Path(f"{weights}.index").unlink(missing_ok=True)  # It may be of an earlier best.
    if split is None or stop:
        return None
    _log.info("Training once more, on all %s rows.", f"{split.rows.count:,}")
    encoding = run.encoding
    if not run.settings.warm_start_from:  # Else it is of all the rows, and its weights fit it.
        encoding = new_run.encoding_of_all(split.rows, model)
    model = Model(dataclasses.replace(run, encoding=encoding, is_refit=True), model.task.decision)
    growth, best, grown = split.rows.count / run.source.rows, None, watched.trees
    with contextlib.ExitStack() as stack:
        rows = DatasetMaker(model, stack).whole(split)
        with checkpoints.writing_to(run.directory):
            weights.parent.mkdir(exist_ok=True)
            encoding.save(weights.parent / ENCODING_FILE)
        if model.family.has_network:
            steps = math.ceil(watched.fitted.best_step * watched.replicas * growth)
            folder = weights.parent / "network"
            if checkpoints.current_step(folder) > steps:
                shutil.rmtree(folder)
            warm_start.copy_encoder(run, folder)
            fitted = network.fit_exactly(model, rows, steps, str(folder), progress)
            best = fitted.best_checkpoint if fitted else None
        if grown:
            rounds = min(math.ceil(grown.rounds * growth), trees.most_rounds(model))
            grown = trees.grown(model, rows, rounds, stop, progress)._replace(share=grown.share)
    return None if stop else (model, _write_weights(weights, best, grown, watched.fitted.best_step))


def _write_weights(path: Path, network: str | None, grown: Trees | None, step: int) -> str:
    """One checkpoint of both parts. Its step is the one that the result calls the best."""
    arrays: dict[str, np.ndarray | np.generic] = {}
    if network:
        reader = tf.train.load_checkpoint(network)
        arrays |= {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    if grown:
        arrays |= {**grown.forest.by_name(), TREE_SHARE: np.float32(grown.share)}
    with checkpoints.writing_to(path.parent.parent):
        write_checkpoint(arrays | {"global_step": np.int64(step)}, path)
    return str(path)


def _write_curves(directory: Path, grown: Trees, validation: str) -> None:
    """Where TensorBoard and the report find a network's."""
    for key, losses in grown.losses.items():
        folder = directory / f"eval_{validation}" if key else directory
        with contextlib.closing(EventWriter(folder, 0)) as events:
            for index in range(0, len(losses), len(losses) // 100 + 1):
                events.add(index + 1, {"loss": losses[index]})

"""Permutation importance: how much worse a model does when a column's values are shuffled."""

from __future__ import annotations

import dataclasses
import functools
import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns.graph import GraphFunction
from estkit.formats import cells
from estkit.pipeline.encoding import pad
from estkit.pipeline.feed.rows import label_items, row_weights
from estkit.pipeline.model import Model
from estkit.pipeline.scoring.outcomes import Outcomes, concatenate

_ROWS, _ROWS_OF_SEQUENCES, _CELLS = 5000, 1000, 2_000_000
_REPEATS = 5
_MOST_ONE_BY_ONE = 60
# A wider table is searched: the block that matters most is divided, again and again.
_FIRST_BLOCKS, _PARTS, _TRIALS, _CONFIRMED = 16, 4, 100, 8
_BATCH_SIZE, _BATCH_SIZE_OF_SEQUENCES = 2048, 128


class Importance(NamedTuple):
    """The mean rise in the error when `columns` are shuffled, and its standard deviation."""

    columns: tuple[str, ...]
    increase: float
    spread: float


class RowScorer:
    """Runs a checkpoint on rows in memory, such as those whose columns are shuffled."""

    def __init__(self, model: Model, checkpoint: str) -> None:
        self._model, estimator, encoding = model, model.estimator(), model.run.encoding
        self._size = _BATCH_SIZE_OF_SEQUENCES if encoding.sequences else _BATCH_SIZE

        def outputs(raw: Features) -> Features:
            tf.compat.v1.train.create_global_step()
            features = pad(encoding.encode(raw), encoding.step_keys)
            mode = tf.estimator.ModeKeys.PREDICT
            return estimator.model_fn(features, None, mode, estimator.config).predictions

        self._outputs = GraphFunction(encoding.specs(), outputs, checkpoint)

    def __call__(self, batch: pa.RecordBatch, without_wild: bool = False) -> list[Outcomes | None]:
        """For each label; None if its task gives no outcomes."""
        run, parts = self._model.run, self._model.task.parts
        found: list[list[Outcomes]] = [[] for _ in parts]
        for start in range(0, len(batch), self._size):
            outputs = self._outputs(rows := batch.slice(start, self._size))
            for part, kept in zip(parts, found, strict=True):
                labels = label_items(rows, run.schema, part.task.target)
                if without_wild:
                    labels = part.task.without_wild(labels, part.encoding(run.encoding))
                if own := part.task.outcomes(part.outputs(outputs), labels):
                    kept.append(dataclasses.replace(own, rows=own.rows + start))
        return [concatenate(kept) if kept else None for kept in found]


def importances(model: Model, score: RowScorer, batch: pa.RecordBatch) -> list[list[Importance]]:
    """For each label, that of every input, greatest first.

    In a wide table, the inputs that matter little are in blocks.
    """
    trials, found = _Trials(model, score, batch), []
    names = tuple(column.name for column in model.run.schema.features)
    for part in model.task.parts:
        measure = functools.partial(trials.measure, part.index)
        if len(names) <= _MOST_ONE_BY_ONE:
            own = [measure((name,), _REPEATS) for name in names]
        else:
            own = _search(measure, names)
        found.append(sorted(own, key=lambda each: -each.increase))
    return found


def _search(
    measure: Callable[[tuple[str, ...], int], Importance], names: tuple[str, ...]
) -> list[Importance]:
    blocks: list[tuple[float, Importance]] = []
    singles: list[Importance] = []
    parts, done = _divided(names, _FIRST_BLOCKS), 0
    while True:
        for each in (measure(part, 1) for part in parts):
            if len(each.columns) == 1:
                singles.append(each)
            else:
                heapq.heappush(blocks, (-each.increase, each))
        done += len(parts)
        if not blocks or done >= _TRIALS:
            break
        parts = _divided(heapq.heappop(blocks)[1].columns, _PARTS)
    singles.sort(key=lambda each: -each.increase)
    confirmed = [measure(each.columns, _REPEATS) for each in singles[:_CONFIRMED]]
    return [*confirmed, *singles[_CONFIRMED:], *(each for _, each in blocks)]


def _divided(names: tuple[str, ...], count: int) -> list[tuple[str, ...]]:
    return [names[start::count] for start in range(min(count, len(names)))]


class _Trials:
    def __init__(self, model: Model, score: RowScorer, batch: pa.RecordBatch) -> None:
        schema, self._score, self._task = model.run.schema, score, model.task
        most = _ROWS_OF_SEQUENCES if model.run.encoding.sequences else _ROWS
        with_weight = np.flatnonzero(row_weights(batch, schema))
        chosen = np.random.default_rng(0).permutation(with_weight)
        self._batch = batch.take(np.sort(chosen[: min(most, _CELLS // len(schema.features))]))
        self._columns = dict(zip(self._batch.schema.names, self._batch.columns, strict=True))
        self._widths = _step_widths(model, self._batch)
        self._errors = functools.cache(self._errors_with)  # The labels share their trials.

    def measure(self, label: int, names: tuple[str, ...], repeats: int) -> Importance:
        errors = [self._errors(names, seed)[label] for seed in range(repeats)]
        increase = np.mean(errors) - self._errors((), 0)[label]
        return Importance(names, float(increase), float(np.std(errors)))

    def _errors_with(self, names: tuple[str, ...], seed: int) -> list[float]:
        """Each label's, when these columns are shuffled."""
        shuffled = {name: self._shuffled(name, seed) for name in names}
        found = self._score(pa.record_batch(self._columns | shuffled), without_wild=True)
        pairs = zip(self._task.parts, found, strict=True)
        return [part.task.error(outcomes)[1] if outcomes else 0.0 for part, outcomes in pairs]

    def _shuffled(self, name: str, seed: int) -> pa.Array:
        values, random = self._columns[name], np.random.default_rng(seed + 1)
        if name not in self._widths:
            return values.take(random.permutation(len(values)))
        steps = np.arange(len(values.flatten())).reshape(-1, self._widths[name])
        flat = values.flatten().take(random.permutation(steps).ravel())
        return cells.nest(flat, cells.lengths(values))


def _step_widths(model: Model, batch: pa.RecordBatch) -> dict[str, int]:
    """The sequences with a step for each tag. Their steps are shuffled, so that tags still fit."""
    if not model.task.per_step:
        return {}
    tags = cells.lengths(batch[model.task.label.name])
    return {
        column.name: column.width
        for column in model.run.schema.features
        if pa.types.is_nested(batch[column.name].type)
        and np.array_equal(cells.lengths(batch[column.name]), tags * column.width)
    }

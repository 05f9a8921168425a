"""Warnings of what makes validation scores better than those on new data will be."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import Kind, Schema
from estkit.errors import listing, warn_once
from estkit.pipeline.feed.rows import TypedRows
from estkit.pipeline.holdout import keys

_FEWEST_PAIRS = 30
_SURVEYED_ROWS = 10_000
# The most that a label may still vary among like values of a column, as a share of its variation.
_LEAKED_CLASS, _LEAKED_NUMBER = 0.05, 0.01
_NOTABLE_OVERLAP = 0.05


def warn_of_overlap(training: TypedRows, evaluation: TypedRows) -> None:
    """For a set that the user gave, which no split has kept apart."""
    seen = keys.of_inputs(training, training.schema)
    shared = int(np.isin(keys.of_inputs(evaluation, evaluation.schema), seen).sum())
    if shared >= _NOTABLE_OVERLAP * evaluation.count:
        warn_once(
            f"{shared:,} of the {evaluation.count:,} rows of {evaluation.name} have the same "
            "inputs as a training row, which flatters its scores. Remove them from one of the two."
        )


def warn_of_label_leaks(sample: pa.RecordBatch, schema: Schema, copies: bool) -> None:
    """Finds the columns in whose order each row's label is nearly always that of the next."""
    target = schema.target
    if len(schema.features) < 2:
        return
    chosen = np.arange(len(sample))
    if copies:
        chosen = np.sort(np.unique(keys.of_inputs([sample], schema), return_index=True)[1])
    # Shuffled, or in a file that is sorted by label any run of equal values would seem to leak.
    sample = sample.take(np.random.default_rng(0).permutation(chosen)[:_SURVEYED_ROWS])
    labels, is_class = sample[target.label.name], not target.is_number
    targets = keys.numbered(keys.of_values(labels)) if is_class else labels.to_numpy()
    leaking = [
        column.name
        for column in schema.features
        if column.kind in (Kind.NUMBER, Kind.DATE, Kind.CATEGORY)
        and _is_leak(*_neighbours(sample[column.name], column.kind), targets, is_class)
    ]
    if leaking:
        subject = f"Column {leaking[0]!r}" if len(leaking) == 1 else f"Each of {listing(leaking)}"
        warn_once(
            f"{subject} alone all but gives the label {target.label.name!r}. If that is a leak, "
            "and not known when a prediction is needed, leave it out with --ignore; if it is an "
            "id, and the model will meet new ones, pass it as --group_column."
        )


def _neighbours(values: pa.Array, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that are adjacent in the column's order; for categories, with equal values."""
    if kind is Kind.CATEGORY:
        numbers = keys.numbered(keys.of_values(values))
        order = np.argsort(numbers, kind="stable")
        alike = np.diff(numbers[order]) == 0
        return order[:-1][alike], order[1:][alike]
    order = pc.sort_indices(values).to_numpy()  # It is stable, and puts missing values last.
    return order[:-1], order[1:]


def _is_leak(first: np.ndarray, second: np.ndarray, targets: np.ndarray, is_class: bool) -> bool:
    if len(first) < max(_FEWEST_PAIRS, len(targets) / 2):
        return False
    if not is_class:
        unexplained = np.square(targets[first] - targets[second]).mean()
        return bool(unexplained < _LEAKED_NUMBER * 2 * targets.var())
    by_chance = 1 - np.square(np.bincount(targets[first]) / len(first)).sum()
    changes = (targets[first] != targets[second]).sum()
    return bool(changes < _LEAKED_CLASS * by_chance * len(first))

"""What makes validation scores better than those on new data will be.

That is a row on both sides, a column that gives the label away, or an id, such as a patient's,
whose rows are on both sides.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit import data
from estkit.columns import name_hints
from estkit.data import Column, Kind, ReadOptions, Schema, named_columns
from estkit.errors import UsageError, listing, warn_once
from estkit.pipeline.feed.rows import TypedRows
from estkit.pipeline.holdout import keys
from estkit.targets import Target

_FEWEST_PAIRS = 30
_SURVEYED_ROWS = 10_000
# The most that a label may still vary among like values of a column, as a share of its variation.
_LEAKED_CLASS, _LEAKED_NUMBER = 0.05, 0.01
_NOTABLE_OVERLAP = 0.05

_FEWEST_IDS = 10  # With fewer, a column named like an id is just a category.
_NOTABLE_REPEATS = 0.05
_FEWEST_CHANGES_BY_CHANCE = 8
# The most that a label may vary within an id, as a share of its variation between any two rows.
_CONSTANT_CLASS, _CONSTANT_NUMBER = 0.15, 0.05
_ID_KINDS = (Kind.CATEGORY, Kind.NUMBER, Kind.TEXT, Kind.IGNORED)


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
    if len(schema.features) < 2:
        return
    chosen = np.arange(len(sample))
    if copies:
        chosen = np.sort(np.unique(keys.of_inputs([sample], schema), return_index=True)[1])
    # Shuffled, or in a file that is sorted by label any run of equal values would seem to leak.
    sample = sample.take(np.random.default_rng(0).permutation(chosen)[:_SURVEYED_ROWS])
    for target in schema.targets:
        _warn_of_leaks_of(target, sample, schema)


def _warn_of_leaks_of(target: Target, sample: pa.RecordBatch, schema: Schema) -> None:
    labels, is_class = _comparable(target, sample), not target.is_number
    targets = keys.numbered(labels) if is_class else labels
    leaking = [
        column.name
        for column in schema.features
        if column.kind in (Kind.NUMBER, Kind.DATE, Kind.TIME, Kind.CATEGORY)
        and _is_leak(*_neighbours(sample[column.name], column.kind), targets, is_class)
    ]
    if leaking:
        subject = f"Column {leaking[0]!r}" if len(leaking) == 1 else f"Each of {listing(leaking)}"
        warn_once(
            f"{subject} alone all but gives the label {target.label.name!r}. If that is a leak, "
            "and not known when a prediction is needed, leave it out with --ignore; if it is an "
            "id, and the model will meet new ones, pass it as --group_column."
        )


def _comparable(target: Target, batch: pa.RecordBatch) -> np.ndarray:
    """A number for each row's label, which for a vector is its sum; or else a key."""
    labels = batch[target.label.name]
    if not target.is_number:
        return keys.of_values(labels)
    items = target.items(labels, np.ones(len(batch)))
    return np.bincount(items.rows, items.values, len(batch))


def _neighbours(values: pa.Array, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that are adjacent in the column's order; for categories, with equal values."""
    if kind is Kind.CATEGORY:
        return _equal_pairs(keys.numbered(keys.of_values(values)))
    order = pc.sort_indices(values).to_numpy()  # It is stable, and puts missing values last.
    return order[:-1], order[1:]


def _equal_pairs(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row with the next that has its number."""
    order = np.argsort(numbers, kind="stable")
    alike = np.diff(numbers[order]) == 0
    return order[:-1][alike], order[1:][alike]


def _is_leak(first: np.ndarray, second: np.ndarray, targets: np.ndarray, is_class: bool) -> bool:
    if len(first) < max(_FEWEST_PAIRS, len(targets) / 2):
        return False
    if not is_class:
        unexplained = np.square(targets[first] - targets[second]).mean()
        return bool(unexplained < _LEAKED_NUMBER * 2 * targets.var())
    by_chance = 1 - np.square(np.bincount(targets[first]) / len(first)).sum()
    changes = (targets[first] != targets[second]).sum()
    return bool(changes < _LEAKED_CLASS * by_chance * len(first))


class RepeatedIds(NamedTuple):
    """A column whose values repeat. Of each row that has one: its position, id and labels."""

    name: str
    rows: np.ndarray
    ids: np.ndarray
    labels: Sequence[np.ndarray]

    @property
    def distinct(self) -> int:
        return int(self.ids.max(initial=-1)) + 1


def repeated_ids(source: data.Data, schema: Schema, options: ReadOptions) -> list[RepeatedIds]:
    """Reads the id column and those named like one, whether or not they are inputs."""
    found = []
    for column in schema.columns:
        name, is_given = column.name, column.name == schema.id_column
        is_id = is_given or (name_hints.names_an_entity(name) and column.kind in _ID_KINDS)
        if is_id and name not in (schema.sequence_by, schema.time_column, schema.weight_column):
            with contextlib.suppress(UsageError):  # A column that is left out may hold anything.
                each = _read_ids(source, schema, options, name)
                if (1 if is_given else _FEWEST_IDS) <= each.distinct < len(each.ids):
                    found.append(each)
    return found


def id_to_group_by(found: list[RepeatedIds], schema: Schema) -> str | None:
    """The id within which the label is all but constant; of several, the one with fewest values."""
    inputs, fewest_first = (
        {c.name for c in schema.features},
        sorted(found, key=lambda e: e.distinct),
    )
    for each, (index, target) in itertools.product(fewest_first, enumerate(schema.targets)):
        # A class with a single id could not be held out, and a sole input is all there is to learn.
        can_be_split = each.distinct >= max(_FEWEST_IDS, 2 * len(target.strata))
        is_fixed = _fixes_the_label(each.ids, each.labels[index], target.is_number)
        if can_be_split and inputs != {each.name} and is_fixed:
            warn_once(
                f"The label {target.label.name!r} is all but constant within each {each.name!r}, "
                "so that is taken as the --group_column, and the scores are for new values of it. "
                "If the model will only meet those that it has seen, pass --noauto_group."
            )
            return each.name
    return None


def warn_of_shared_ids(found: list[RepeatedIds], held_out: np.ndarray) -> None:
    for name, rows, ids, _ in found:
        if shared := int(np.isin(ids[held_out[rows]], ids[~held_out[rows]]).sum()):
            warn_once(
                f"{shared:,} of {held_out.sum():,} validation rows have a value of {name!r} that "
                "training rows have too. If the model will meet new ones, its scores are too "
                f"good: pass --group_column {name!r}."
            )


def _read_ids(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> RepeatedIds:
    parts = []
    for batch in named_columns.read(source, schema, options, [Column(name, Kind.CATEGORY)]):
        ids, labels = batch[name], (_comparable(target, batch) for target in schema.targets)
        parts.append((ids.fill_null("").to_numpy(False) != "", keys.of_values(ids), *labels))
    present, ids, *by_label = map(np.concatenate, zip(*parts, strict=True))
    kept = [each[present] for each in by_label]
    return RepeatedIds(name, np.flatnonzero(present), keys.numbered(ids[present]), kept)


def _fixes_the_label(ids: np.ndarray, labels: np.ndarray, is_number: bool) -> bool:
    """Compares pairs of rows of one id with pairs of any rows."""
    # Shuffled, or a label that changes slowly in time would look constant.
    order = np.random.default_rng(0).permutation(len(ids))
    first, second = (labels[order[rows]] for rows in _equal_pairs(ids[order]))
    if not is_number:
        by_chance = 1 - np.square(np.bincount(keys.numbered(first)) / len(first)).sum()
        is_constant = np.mean(first != second) < _CONSTANT_CLASS * by_chance
    else:
        by_chance = np.mean(first != np.median(first))
        is_constant = np.square(first - second).mean() < _CONSTANT_NUMBER * 2 * first.var()
    is_clear = by_chance * len(first) >= _FEWEST_CHANGES_BY_CHANCE
    return bool(is_constant and is_clear and len(first) >= _NOTABLE_REPEATS * len(ids))

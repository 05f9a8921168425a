"""Columns that name a patient, a user or the like, whose rows may be on both sides of a split."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import numpy as np

from estkit import data
from estkit.columns import name_hints
from estkit.data import Column, Kind, ReadOptions, Schema, named_columns
from estkit.errors import UsageError, warn_once
from estkit.pipeline.holdout import keys

_FEWEST_IDS = 10  # With fewer, a column named like an id is just a category.
_NOTABLE_REPEATS = 0.05
_FEWEST_CHANGES_BY_CHANCE = 8
# The most that a label may vary within an id, as a share of its variation between any two rows.
_CONSTANT_CLASS, _CONSTANT_NUMBER = 0.15, 0.05
_KINDS = (Kind.CATEGORY, Kind.NUMBER, Kind.TEXT, Kind.IGNORED)


class RepeatedIds(NamedTuple):
    """A column whose values repeat. Of each row that has one: its position, id and label."""

    name: str
    rows: np.ndarray
    ids: np.ndarray
    labels: np.ndarray

    @property
    def distinct(self) -> int:
        return int(self.ids.max(initial=-1)) + 1


def repeated(source: data.Data, schema: Schema, options: ReadOptions) -> list[RepeatedIds]:
    """Reads the id column and those named like one, whether or not they are inputs."""
    found = []
    for column in schema.columns:
        name, is_given = column.name, column.name == schema.id_column
        is_id = is_given or (name_hints.names_an_entity(name) and column.kind in _KINDS)
        if is_id and name not in (schema.sequence_by, schema.time_column, schema.weight_column):
            with contextlib.suppress(UsageError):  # A column that is left out may hold anything.
                each = _read(source, schema, options, name)
                if (1 if is_given else _FEWEST_IDS) <= each.distinct < len(each.ids):
                    found.append(each)
    return found


def to_group_by(found: list[RepeatedIds], schema: Schema) -> str | None:
    """The id within which the label is all but constant; of several, the one with fewest values."""
    target, inputs = schema.target, {column.name for column in schema.features}
    for each in sorted(found, key=lambda each: each.distinct):
        # A class with a single id could not be held out, and a sole input is all there is to learn.
        can_be_split = each.distinct >= max(_FEWEST_IDS, 2 * len(target.strata))
        if can_be_split and inputs != {each.name} and _fixes_the_label(each, target.is_number):
            warn_once(
                f"The label {target.label.name!r} is all but constant within each {each.name!r}, "
                "so that is taken as the --group_column, and the scores are for new values of it. "
                "If the model will only meet those that it has seen, pass --noauto_group."
            )
            return each.name
    return None


def warn_if_shared(found: list[RepeatedIds], held_out: np.ndarray) -> None:
    for name, rows, ids, _ in found:
        if shared := int(np.isin(ids[held_out[rows]], ids[~held_out[rows]]).sum()):
            warn_once(
                f"{shared:,} of {held_out.sum():,} validation rows have a value of {name!r} that "
                "training rows have too. If the model will meet new ones, its scores are too "
                f"good: pass --group_column {name!r}."
            )


def _read(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> RepeatedIds:
    target, parts = schema.target, []
    for batch in named_columns.read(source, schema, options, [Column(name, Kind.CATEGORY)]):
        ids, labels = batch[name], batch[target.label.name]
        targets = labels.to_numpy() if target.is_number else keys.of_values(labels)
        parts.append((ids.fill_null("").to_numpy(False) != "", keys.of_values(ids), targets))
    present, ids, labels = map(np.concatenate, zip(*parts, strict=True))
    return RepeatedIds(name, np.flatnonzero(present), keys.numbered(ids[present]), labels[present])


def _fixes_the_label(each: RepeatedIds, is_number: bool) -> bool:
    """Compares pairs of rows of one id with pairs of any rows."""
    # Shuffled, or a label that changes slowly in time would look constant.
    order = np.random.default_rng(0).permutation(len(each.ids))
    order = order[np.argsort(each.ids[order], kind="stable")]
    alike = np.diff(each.ids[order]) == 0
    first, second = each.labels[order[:-1][alike]], each.labels[order[1:][alike]]
    if not is_number:
        by_chance = 1 - np.square(np.bincount(keys.numbered(first)) / len(first)).sum()
        is_constant = np.mean(first != second) < _CONSTANT_CLASS * by_chance
    else:
        by_chance = np.mean(first != np.median(first))
        is_constant = np.square(first - second).mean() < _CONSTANT_NUMBER * 2 * first.var()
    is_clear = by_chance * len(first) >= _FEWEST_CHANGES_BY_CHANCE
    return bool(is_constant and is_clear and len(first) >= _NOTABLE_REPEATS * len(each.ids))

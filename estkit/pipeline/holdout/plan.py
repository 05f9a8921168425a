"""From typed rows and a run's settings to its validation rows."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.columns import kind_of
from estkit.data import Column, Kind, ReadOptions, Schema, named_columns
from estkit.errors import UsageError, listing, warn_once
from estkit.pipeline.feed.rows import TypedRows, label_items, row_weights
from estkit.pipeline.holdout import keys, split
from estkit.pipeline.holdout.split import Members
from estkit.pipeline.settings import Settings

_FEW_VALUES = 50
_MOST_TOLERANCE_FOR_CLASSES, _MOST_TOLERANCE_FOR_NUMBERS = 0.05, 0.1


@dataclasses.dataclass(frozen=True)
class Holdout:
    """For each row, whether it is held out, and the number of the unit that it belongs to.

    With `is_within`, only a part of such a row is held out, which its task's `examples` choose.
    """

    held_out: np.ndarray
    units: np.ndarray
    is_within: bool = False

    @property
    def trained_on(self) -> np.ndarray:
        return ~self.held_out | self.is_within

    @classmethod
    def of(cls, source: data.Data, rows: TypedRows, settings: Settings, copies: bool) -> Holdout:
        """`copies` says whether rows with equal inputs stay together."""
        if rows.schema.forecast:
            return cls(np.full(rows.count, not settings.eval_sets), np.arange(rows.count), True)
        fraction = settings.validation_fraction
        if fraction is None:
            fraction = split.usual_fraction(rows.count)
            fraction *= fraction * rows.count >= 1
        has_weight = np.concatenate([row_weights(batch, rows.schema) > 0 for batch in rows])
        if settings.eval_sets or not (fraction and has_weight.any()):
            return cls(np.zeros(rows.count, bool), np.arange(rows.count))
        units = _units(source, rows, settings, copies)
        sizes, members = np.bincount(units, has_weight), _members(rows, units)
        if time_column := None if rows.schema.sequence_by else settings.time_column:
            times = _times(source, rows.schema, settings.read_options, time_column)
            chosen = _by_time(units, sizes, times, fraction, settings)
        else:
            chosen = split.at_random(sizes, members, fraction, settings.seed or 0)
        asked = settings.group_column or time_column or settings.validation_fraction
        if asked and not chosen.any():
            raise UsageError(
                f"No rows of {rows.name} can be held out: those of one group, of one time or with "
                "equal inputs stay together, and each class must be trained on. Check "
                "--group_column and --time_column, or give --eval_data."
            )
        if chosen.any():
            _warn_of_absent_classes(rows.schema, members, chosen)
        return cls(chosen[units], units)

    def without(self, positions: Sequence[int]) -> Holdout:
        """With these rows trained on."""
        held_out = self.held_out.copy()
        held_out[list(positions)] = False
        return dataclasses.replace(self, held_out=held_out)


def equal_rows_are_copies(sample: pa.RecordBatch, schema: Schema) -> bool:
    """False if the inputs have so few values that any new row would repeat a training row.

    Holding such values out would score the model on what it could not learn, and will not meet.
    """
    chance, most_categories = 1.0, 0  # that two rows agree, were the columns independent
    for column in schema.features:
        counts = np.bincount(keys.numbered(keys.of_values(sample[column.name])))
        if column.kind is Kind.CATEGORY:
            most_categories = max(most_categories, len(counts))
        elif len(counts) > _FEW_VALUES:
            return True
        chance *= np.square(counts / len(sample)).sum()
    distinct = len(np.unique(keys.of_inputs([sample], schema)))
    if distinct == len(sample) or (distinct * chance < 0.5 and distinct > 2 * most_categories):
        return True
    logging.getLogger("estkit").info(
        "The inputs take few values, so equal rows are not taken for copies of each other."
    )
    return False


def usual_tolerance(sample: pa.RecordBatch, schema: Schema) -> float | None:
    """How much validation loss to give up for a later checkpoint, where rows repeat.

    New rows will repeat training rows too. Longer training serves those, and validation rows,
    which have no copies in training, cannot show it. Classes get less, since it also makes
    their probabilities too sure.
    """
    repeats = 1 - len(np.unique(keys.of_inputs([sample], schema))) / len(sample)
    if not all(target.is_number for target in schema.targets):
        return round(min(repeats / 4, _MOST_TOLERANCE_FOR_CLASSES), 2) or None
    return round(min(repeats, _MOST_TOLERANCE_FOR_NUMBERS), 2) or None


def units_of(rows: TypedRows, copies: bool) -> np.ndarray:
    """Numbers the rows so that copies share a number."""
    return keys.numbered(keys.of_inputs(rows, rows.schema)) if copies else np.arange(rows.count)


def _units(source: data.Data, rows: TypedRows, settings: Settings, copies: bool) -> np.ndarray:
    units = units_of(rows, copies)
    if (name := settings.group_column) is None:
        return units
    # Rows with no value form one group.
    column = Column(named_columns.find(rows.schema, name, "group_column").name, Kind.CATEGORY)
    batches = named_columns.read(source, rows.schema, settings.read_options, [column])
    groups = keys.numbered(np.concatenate([keys.of_values(each[column.name]) for each in batches]))
    both = keys.joined(units, groups)
    if np.bincount(both).max() <= max(rows.count / 2, np.bincount(groups).max()):
        return both
    warn_once(
        f"Rows with equal inputs link most of the groups of {name!r}, so the groups alone are kept "
        "together. If those rows are copies, remove them: they flatter the validation scores."
    )
    return groups


def _times(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> np.ndarray:
    """Numbers as they are, and dates in seconds."""
    column = named_columns.time_column_of(source, schema, options, name)
    batches = named_columns.read(source, schema, options, [column])
    values = pa.chunked_array(batch[column.name] for batch in batches)
    if values.null_count:
        raise UsageError(
            f"{data.name_of(source)}: --time_column {name!r} has no value in "
            f"{values.null_count:,} of the rows, first in example "
            f"{values.is_null().index(True).as_py() + 1:,}. Fill it in, or remove those rows."
        )
    return np.stack(kind_of(column).sort_keys(values.combine_chunks())).sum(0, np.float64)


def _members(rows: TypedRows, units: np.ndarray) -> Members:
    """The strata of each unit's rows, but for rows that weigh nothing."""
    targets, pairs, start = rows.schema.targets, [np.zeros(0, np.int64)], 0
    *firsts, strata = np.cumsum([0, *(len(target.strata) for target in targets)]).tolist()
    for batch in rows if strata else ():
        for target, first in zip(targets, firsts, strict=True):
            if target.strata:
                labels = label_items(batch, rows.schema, target)
                codes = units[start + labels.rows].astype(np.int64) * strata + first
                pairs.append(np.unique((codes + target.stratify(labels))[labels.weights > 0]))
        start += len(batch)
    return Members(*np.divmod(np.unique(np.concatenate(pairs)), max(strata, 1)))


def _by_time(
    units: np.ndarray, sizes: np.ndarray, times: np.ndarray, fraction: float, settings: Settings
) -> np.ndarray:
    """A unit's time is that of its first row, so that no early row is held out."""
    starts = np.full(len(sizes), np.inf)
    np.minimum.at(starts, units, times)
    chosen = split.latest(sizes, starts, fraction)
    if chosen.any() and (late := int((times[~chosen[units]] > starts[chosen].min()).sum())):
        reason = "their group" if settings.group_column else "a row with equal inputs"
        warn_once(
            f"{late:,} training rows are later in {settings.time_column!r} than the first "
            f"validation row, because they stay with {reason}."
        )
    return chosen


def _warn_of_absent_classes(schema: Schema, members: Members, chosen: np.ndarray) -> None:
    form = "{0}: {1}" if len(schema.labels) > 1 else "{1}"
    strata = [form.format(t.label.name, name) for t in schema.targets for name in t.strata]
    names, is_held_out = np.array(strata, object), chosen[members.owners]
    sides = (
        (~is_held_out, "training", "the model cannot learn to predict"),
        (is_held_out, "validation", "the scores say nothing of"),
    )
    for on_side, side, consequence in sides:
        if len(absent := np.setdiff1d(members.classes, members.classes[on_side])):
            warn_once(
                f"No {side} row has the label {listing(names[absent])}, so {consequence} "
                f"{'it' if len(absent) == 1 else 'them'}. Add such rows, or give --eval_data."
            )

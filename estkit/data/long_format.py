"""Data with a row for each step: the rows of one id, in time order, are one example."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import Column, Kind, kind_of, lists
from estkit.data.grouping import grouped
from estkit.data.schema import Schema
from estkit.errors import UsageError
from estkit.formats import cells
from estkit.targets import TARGETS, target_of

SEQUENCE_OF: dict[str, str] = {Kind.NUMBER: Kind.NUMERIC_SEQUENCE, Kind.CATEGORY: Kind.TOKENS}
_STEP_OF = {sequence: step for step, sequence in SEQUENCE_OF.items()}


def row_schema(schema: Schema) -> Schema:
    """How the rows of a long schema are read, before they are put together."""
    # An export is read without the class of a label from outside estkit.
    labels = (target_of(e).step_label() if e.task in TARGETS else e for e in schema.labels)
    columns = (dataclasses.replace(c, kind=_STEP_OF.get(c.kind, c.kind)) for c in schema.columns)
    flat = dataclasses.replace(
        schema, id_column=schema.sequence_by, sequence_by=None, time_column=None
    )
    return dataclasses.replace(flat, columns=tuple(columns), labels=tuple(labels))


class Sequences:
    """Whole sequences, as rows that are in the order of their ids and times."""

    def __init__(self, rows: pa.RecordBatch, lengths: np.ndarray, id_column: str) -> None:
        self.rows, self.lengths, self._id_column = rows, lengths, id_column
        self.starts = np.cumsum(lengths) - lengths
        self.owners = np.arange(len(lengths)).repeat(lengths)

    def id_of(self, row: int) -> str:
        """For a message."""
        return f"{self._id_column.strip()} {self.rows[self._id_column][row].as_py()!r}"

    def constants(self, name: str) -> tuple[pa.Array, int | None]:
        """Each sequence's first value that is not missing, and the first row that has another."""
        values = self.rows[name]
        keys = values
        if pa.types.is_list(values.type):  # Classes may come in any order, unlike a vector.
            order = list if pa.types.is_floating(values.type.value_type) else sorted
            keys = pa.array([str(order(each)) for each in values.to_pylist()])
        places = np.where(cells.mask(keys.is_valid()), np.arange(len(values)), len(values))
        firsts = np.minimum.reduceat(places, self.starts)
        firsts = np.where(firsts < len(values), firsts, self.starts)
        differs = pc.not_equal(keys, keys.take(firsts[self.owners])).fill_null(False)
        row = differs.index(True).as_py()
        return values.take(firsts), None if row < 0 else row

    def joined(self, name: str, is_stepwise: bool, where: str) -> pa.Array:
        """A column with a row for each sequence: the list of its steps, or its one value."""
        values = self.rows[name]
        if is_stepwise:
            if values.null_count:
                values = values.fill_null(lists.GAP if pa.types.is_string(values.type) else np.nan)
            return cells.nest(values, self.lengths)
        constants, row = self.constants(name)
        if row is not None:
            raise UsageError(
                f"{where}: {self.id_of(row)} has more than one value of {name!r}, which must be "
                "the same in all of its rows. Correct them."
            )
        return constants


def sequences(
    batches: Iterable[pa.RecordBatch], id_column: str, time: Column, where: str, by_id: bool
) -> Iterator[Sequences]:
    """In the order of their ids if `by_id`, and else in that of their first rows."""
    checked = with_ids_and_times(batches, [id_column], time.name, where)
    for rows, owners in grouped(checked, id_column, by_id, where):
        keys = owners, *kind_of(time).sort_keys(rows[time.name])
        order = np.lexsort(keys[::-1])
        rows, owners = rows.take(order), owners[order]
        found = Sequences(rows, np.bincount(owners - owners[0]), id_column)
        if (ties := np.all([np.diff(key[order]) == 0 for key in keys], axis=0)).any():
            row = int(ties.argmax())
            tied = f"{time.name} {rows[time.name][row]}"
            raise UsageError(
                f"{where}: {found.id_of(row)} has two rows with {tied}, so "
                "their order is not known. Remove one, or give a finer --time_column."
            )
        yield found


def examples(
    batches: Iterable[pa.RecordBatch], schema: Schema, where: str, labelled: bool
) -> Iterator[pa.RecordBatch]:
    """Labelled examples are sorted by id, so that the order of the rows cannot change a model."""
    (time,) = (column for column in schema.columns if column.name == schema.time_column)
    stepwise = {column.name for column in schema.features if column.kind in _STEP_OF}
    names = [*(column.name for column in schema.features), *filter(None, [schema.id_column])]
    if labelled:
        names += filter(None, [schema.weight_column, *schema.label_names])
        stepwise |= {label.name for label in schema.labels if label.aligned_with}

    for found in sequences(batches, str(schema.sequence_by), time, where, by_id=labelled):
        yield pa.record_batch({name: found.joined(name, name in stepwise, where) for name in names})


def with_ids_and_times(
    batches: Iterable[pa.RecordBatch], id_columns: Sequence[str], time_column: str, where: str
) -> Iterator[pa.RecordBatch]:
    """Refuses a row that lacks any."""
    done, flags = 0, dict.fromkeys(id_columns, "sequence_by") | {time_column: "time_column"}
    for batch in batches:
        for name, flag in flags.items():
            if name not in batch.schema.names:
                raise UsageError(f"{where} has no column {name!r} (--{flag}).")
            is_gap = batch[name].is_null()
            if pa.types.is_string(batch[name].type):
                is_gap = pc.equal(batch[name], "").fill_null(True)
            if (row := is_gap.index(True).as_py()) >= 0:
                raise UsageError(
                    f"{where}: row {done + row + 1:,} of the data has no {name!r} (--{flag}). "
                    "Fill it in, or remove the row."
                )
        done += len(batch)
        yield batch

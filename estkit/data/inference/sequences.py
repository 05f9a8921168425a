"""From the schema of long data's rows to that of its sequences."""

from __future__ import annotations

import collections
import dataclasses

from estkit.columns import Column, Kind
from estkit.data import long_format
from estkit.data.named_columns import time_column_of
from estkit.data.reading import read_typed
from estkit.data.schema import Schema
from estkit.errors import UsageError, warn_once
from estkit.formats.options import ReadOptions
from estkit.formats.sources import Data, name_of
from estkit.targets.base import Label, Task

_LISTS = (Kind.TOKENS, Kind.NUMERIC_SEQUENCE)


def long_schema(
    data: Data, rows: Schema, options: ReadOptions, time_name: str, task: str | None
) -> Schema:
    """A column that changes within an id becomes a sequence, and any other is context.

    The id column of `rows` says which sequence a row belongs to.
    """
    time, where = time_column_of(data, rows, options, time_name), name_of(data)
    time = dataclasses.replace(time, note="the order of the steps")
    rows = dataclasses.replace(
        rows, columns=tuple(time if c.name == time.name else c for c in rows.columns)
    )
    refuse_lists(rows)
    names = [column.name for column in rows.features if column is not time]
    names += rows.label_names
    count, missing, changing = 0, collections.Counter[str](), dict[str, str]()
    batches = read_typed(data, rows, options, labelled=bool(rows.labels))
    for found in long_format.sequences(batches, str(rows.id_column), time, where, True):
        count += len(found.lengths)
        for name in names:
            constants, row = found.constants(name)
            missing[name] += constants.null_count
            if row is not None:
                changing.setdefault(name, found.id_of(row))

    columns = tuple(
        as_steps(c) if c.name in changing else dataclasses.replace(c, missing=missing[c.name])
        for c in rows.columns
    )
    steps = [column.name for column in columns if column.kind in _LISTS]
    if not steps:
        raise UsageError(
            f"{where}: no number or category changes among the rows of one {rows.id_column!r}, so "
            "there are no sequences. Check --sequence_by, or leave it out."
        )
    labels = tuple(
        _as_tags(label, task, steps[0], f"{where}: {changing.get(label.name)}")
        if label.name in changing or task == Task.TAGGING
        else label
        for label in rows.labels
    )
    ordered = dataclasses.replace(rows, sequence_by=rows.id_column, time_column=time.name)
    return dataclasses.replace(ordered, rows=count, columns=columns, labels=labels)


def refuse_lists(rows: Schema) -> None:
    if lists := [column.name for column in rows.features if column.kind in _LISTS]:
        raise UsageError(
            f"Column {lists[0]!r} holds lists, and with --sequence_by a row is one step. Give each "
            "of its values a column, or leave it out with --ignore."
        )


def as_steps(column: Column) -> Column:
    if kind := long_format.SEQUENCE_OF.get(column.kind):
        return dataclasses.replace(column, kind=kind, missing=0)
    warn_once(
        f"Column {column.name!r} is a {column.kind} that changes from step to step, and is left "
        "out: a step holds numbers and categories. Turn it into those, or --ignore it."
    )
    return Column(column.name, Kind.IGNORED, note=f"a {column.kind} for each step")


def _as_tags(label: Label, task: str | None, steps: str, culprit: str) -> Label:
    if task not in (None, Task.TAGGING) or label.task not in (Task.BINARY, Task.MULTICLASS):
        raise UsageError(
            f"{culprit} has more than one value of the label {label.name!r}. Give all the rows of "
            "an id one label or, for a class at each step, pass --task tagging."
        )
    return dataclasses.replace(label, task=Task.TAGGING, aligned_with=steps)

"""Runs the counters over a data set and puts their verdicts together."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable

import pyarrow as pa

from estkit.data import formats, limits, names
from estkit.data.formats.chunk import NO_HEADER_HINT, Chunk, check_names, header_looks_like_data
from estkit.data.inference import kinds, tasks
from estkit.data.inference.classes import LabelSurvey
from estkit.data.inference.profile import Profile
from estkit.data.notices import once, warn_once
from estkit.data.options import ReadOptions
from estkit.data.reading import read_typed, read_weights
from estkit.data.schema import Column, Kind, Schema, Task, member
from estkit.errors import UsageError, listing, suggestion
from estkit.files import PathLike

_DISTINCT_VALUES = 2_000_000  # Shared among the columns.
_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum|summe|gesamt|totaal|totale)\s*:?\s*")


@once()
def infer_schema(
    pattern: PathLike,
    options: ReadOptions = ReadOptions(),  # noqa: B008  (frozen)
    *,
    label: str | None = None,
    task: Task | str | None = None,
    ignore: Iterable[str] = (),
    id_column: str | None = None,
    weight_column: str | None = None,
) -> Schema:
    """Decides the kind of each column, and the task and classes, from all the rows.

    Args:
        pattern: A path or a glob.
        options: What should not be left to detection.
        label: The column to predict.
        task: The task, if it should not be inferred.
        ignore: Columns to leave out.
        id_column: A column to carry along unchanged, and not to learn from.
        weight_column: A column with the weight of each row.

    Raises:
        UsageError: If a file cannot be read, a label is unsound, or a few values contradict
            the rest of their column.
    """
    given = None if task in (None, "auto") else member(Task, str(task), "--task")
    if given and label is None:
        raise UsageError("--task needs --label, the column to predict.")
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    named = [name for name in (label, id_column, weight_column) if name is not None]
    headerless = (options.column_names,) if options.column_names else ()
    expected = formats.Expected(options.column_names or (*named, *ignore), headerless)

    chunks = formats.read_chunks(pattern, options, expected)
    first = next(chunks)
    label = label and first.find(label, "label")
    id_column = id_column and first.find(id_column, "id_column")
    weight_column = weight_column and first.find(weight_column, "weight_column")
    if first.has_header and not headerless and header_looks_like_data(first.names):
        warn_once(f"{first.source.path}: the first row looks like data. {NO_HEADER_HINT}")
    set_aside = dict.fromkeys(ignore, "by --ignore")
    set_aside |= {id_column: "the id"} if id_column else {}
    set_aside |= {weight_column: "the weight"} if weight_column else {}

    survey = None
    if label:
        if names.match(set_aside, [label]):
            raise UsageError(f"{label!r} is the label, so it cannot be ignored, an id or a weight.")
        taken = names.match([label, *set_aside], first.names).values()
        inputs = [name for name in first.names if name not in taken]
        plan = tasks.plan(itertools.chain([first], chunks), label, given, inputs)
        survey = LabelSurvey(label, plan, chosen_by_user=given is not None)
    del first, chunks

    chunks = formats.read_chunks(pattern, options, expected)
    rows, profiles, notes = _count(chunks, label, survey, set_aside, weight_column)
    if unknown := [name for name in set_aside if not names.match([name], notes)]:
        raise UsageError(
            f"{pattern} has no column {listing(unknown)} (--ignore). "
            f"{suggestion(unknown[0], profiles)}"
        )
    target = survey.label(str(pattern), options.label_map) if survey else None
    verdicts = {
        name: kinds.Verdict(Column(name, Kind.IGNORED, note=notes[name]))
        if name in notes
        else kinds.decide(profile, rows, options.date_order)
        for name, profile in profiles.items()
    }
    columns = _settle(verdicts, target.aligned_with if target else None)
    schema = Schema(rows, columns, target, id_column, weight_column, options.column_names)
    if target and not schema.features:
        reasons = listing(f"{column.name}: {column.note}" for column in columns)
        raise UsageError(f"{pattern} has no column to learn {label!r} from. {reasons}".strip())
    _confirm(pattern, options, schema, {n for n, verdict in verdicts.items() if verdict.doubtful})
    return schema


def _count(
    chunks: Iterable[Chunk],
    label: str | None,
    survey: LabelSurvey | None,
    set_aside: dict[str, str],
    weight_column: str | None,
) -> tuple[int, dict[str, Profile], dict[str, str]]:
    """The rows, a profile of each column but the label, and notes on those that were set aside."""
    rows, profiles, notes = 0, dict[str, Profile](), dict[str, str]()
    for chunk in chunks:
        rows += len(chunk)
        if survey:
            survey.add(chunk)
        if weight_column:
            with chunk.blaming(weight_column):
                read_weights(chunk, chunk.find(weight_column, "weight_column"))
        known = names.match([*profiles, *filter(None, [label])], chunk.names)
        known_as = {found: name for name, found in known.items()}
        aside = {found: name for name, found in names.match(set_aside, chunk.names).items()}
        for found in chunk.names:
            name = known_as.get(found, found)
            if name == label:
                continue
            if name not in profiles:
                profiles[name] = Profile(name, min(_DISTINCT_VALUES // len(chunk.names), 20_000))
            if found in aside:
                notes[name] = set_aside[aside[found]]
            else:
                with chunk.blaming(name):
                    profiles[name].add(chunk, found)
        if len(profiles) >= limits.COLUMNS:
            check_names([*profiles, *filter(None, [label])], chunk.source.path)
    _warn_of_totals(chunk)
    return rows, profiles, notes


def _warn_of_totals(last: Chunk) -> None:
    values = last.raw(last.names[0]) if last.names else pa.nulls(1)
    cell = values[-1].as_py()
    if isinstance(cell, str) and _TOTAL.fullmatch(cell) and values.to_pylist().count(cell) == 1:
        warn_once(
            f"{last.source.path}, {last.place(len(last) - 1)} looks like a row of totals, "
            "and is read as an example. If it is not one, remove it."
        )


def _settle(verdicts: dict[str, kinds.Verdict], tagged: str | None) -> tuple[Column, ...]:
    """Revises the verdicts that depend on the other columns."""
    columns = {name: verdict.column for name, verdict in verdicts.items()}

    def revise(name: str, kind: Kind) -> None:
        columns[name] = dataclasses.replace(columns[name], kind=kind, note="", date_order=None)

    if tagged and columns[tagged].kind is not Kind.NUMERIC_SEQUENCE:
        revise(tagged, Kind.TOKENS)
    used = [name for name, column in columns.items() if column.kind is not Kind.IGNORED]
    if len(used) < 2 and not tagged:
        for name in used or columns:
            if last_resort := verdicts[name].last_resort:
                revise(name, last_resort)
    return tuple(columns.values())


def _confirm(
    pattern: PathLike, options: ReadOptions, schema: Schema, doubtful: Collection[str]
) -> None:
    """Reads the doubtful columns as their kinds, which raises at the first value that is not."""
    if not doubtful:
        return
    columns = [
        column if column.name in doubtful else Column(column.name, Kind.IGNORED)
        for column in schema.columns
    ]
    trial = Schema(schema.rows, tuple(columns), column_names=schema.column_names)
    try:
        for _ in read_typed(pattern, trial, options, labelled=False):
            pass
    except UsageError as error:
        raise UsageError(
            f"{error}\nOr leave the column out with --ignore; a --schema file can give it "
            "another kind."
        ) from None

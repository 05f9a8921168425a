"""Runs the counters over a data set and puts their verdicts together."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from estkit.columns import Column, Kind, markers, name_hints
from estkit.columns.conventions import DATE_ORDER, DECIMAL, Convention
from estkit.columns.number import spellings as numbers
from estkit.data.inference import doubts, kinds
from estkit.data.inference.profile import Profile
from estkit.data.inference.sequences import long_schema
from estkit.data.notices import once
from estkit.data.reading import Converter, units_of
from estkit.data.schema import Schema
from estkit.data.skipping import skip_unlabelled, skip_zero_weights
from estkit.data.strays import naming_strays
from estkit.errors import UsageError, listing, printable, suggestion
from estkit.formats import cells, limits, names
from estkit.formats.chunk import Chunk, Expected, check_names
from estkit.formats.options import ReadOptions
from estkit.formats.recognition import read_chunks
from estkit.formats.sources import Data, name_of
from estkit.targets import TARGETS, Label, target_of
from estkit.targets.base import Task
from estkit.targets.inference import LabelColumn, LabelSurvey

_DISTINCT_VALUES = 2_000_000  # Shared among the columns.


@once()
def infer_schema(
    pattern: Data,
    options: ReadOptions = ReadOptions(),  # noqa: B008  (frozen)
    *,
    label: Hashable | Sequence[Hashable] = None,
    task: str | None = None,
    ignore: Iterable[Hashable] = (),
    id_column: Hashable = None,
    weight_column: Hashable = None,
    sequence_by: Hashable = None,
    time_column: Hashable = None,
) -> Schema:
    """Decides the kind of each column, and the task and classes, from all the rows.

    Args:
        pattern: A file, a glob, a folder of Parquet or a frame.
        options: What should not be left to detection.
        label: The column to predict, or several. CoNLL and fastText files have their own.
        task: The kind of every label, if it should not be inferred: a name in `targets.TARGETS`.
        ignore: Columns to leave out.
        id_column: A column to carry along unchanged, and not to learn from.
        weight_column: A column with the weight of each row.
        sequence_by: For data with a row for each step, the column that names a row's sequence.
        time_column: The column that orders those steps.

    Raises:
        UsageError: If a file cannot be read, a label is unsound, or a few values contradict
            the rest of their column.

    >>> import pyarrow as pa
    >>> table = pa.table({"price": ["1,5", "20"], "sold": ["no", "yes"]})
    >>> schema = infer_schema(table, label="sold")
    >>> print(schema.columns[0].kind, schema.columns[0].decimal, schema.label.task)
    number , binary
    """
    given = None if task in (None, "auto") else str(task)
    if given is not None and given not in TARGETS:
        raise UsageError(f"Unknown task {given!r} for --task. {suggestion(given, TARGETS)}")
    labels, ignore = names.listed(label, pattern), names.listed(ignore, pattern)
    sequence_by = _one_column(sequence_by)
    id_column, weight_column, sequence_by, time_column = map(
        names.as_given, (id_column, weight_column, sequence_by, time_column)
    )
    _check_long_format(sequence_by, time_column, id_column)
    id_flag = "sequence_by" if sequence_by else "id_column"
    survey = _Survey(
        pattern, options, labels, ignore, sequence_by or id_column, weight_column, id_flag
    )
    if given and not survey.labels:
        raise UsageError("--task needs --label, the column to predict.")
    # In long format, a row has just one of its sequence's tags.
    survey.choose_targets(Task.MULTICLASS if sequence_by and given == Task.TAGGING else given)
    survey.count()
    if time_column:
        return long_schema(pattern, survey.schema(), options, time_column, given)
    return survey.schema()


def infer_again(
    pattern: Data, schema: Schema, options: ReadOptions, wanted: Collection[str]
) -> Schema:
    """Other labelled data's schema, with only the `wanted` columns of this one that it has."""
    options = dataclasses.replace(
        options,
        column_names=options.column_names or schema.column_names,
        missing_values=(*options.missing_values, *schema.missing_values),
    )
    survey = _Survey(pattern, options, schema.label_names, [], None, schema.weight_column, "")
    survey.wanted = wanted
    survey.count()
    return survey.schema()


def _one_column(given: Hashable | list[Hashable]) -> Hashable:
    if not isinstance(given, list):
        return given
    if len(given) > 1:
        raise UsageError("--sequence_by takes several columns only with --horizon. Name one.")
    return next(iter(given), None)


def _check_long_format(sequence_by: str | None, time: str | None, id_column: str | None) -> None:
    if bool(sequence_by) != bool(time) or (sequence_by and sequence_by == time):
        raise UsageError(
            "Data with a row for each step needs two columns: --sequence_by for the sequence of "
            "a row, and --time_column for its place there."
        )
    if sequence_by and id_column not in (None, sequence_by):
        raise UsageError(f"With --sequence_by, the id is {sequence_by!r}. Leave out --id_column.")


class _Survey:
    """The passes over the data, in the order of the public methods."""

    def __init__(
        self,
        data: Data,
        options: ReadOptions,
        labels: list[str],
        ignore: list[str],
        id_column: str | None,
        weight_column: str | None,
        id_flag: str,
    ) -> None:
        self._data, self._options, self._where = data, options, printable(name_of(data))
        named = [name for name in (*labels, id_column, weight_column) if name is not None]
        headerless = (options.column_names,) if options.column_names else ()
        self._expected = Expected(options.column_names or (*named, *ignore), headerless)
        self._read = functools.partial(read_chunks, options=options, expected=self._expected)
        self._marks = Convention(DECIMAL, data, self._read, {}, self._may_hold_numbers)
        self._orders = Convention(DATE_ORDER, data, self._read, {}, lambda name: True)
        # Until its kind is known, a label is missing where a class would be.
        self._targets = [target_of(Label(name, Task.MULTICLASS), options) for name in labels]
        self._surveys: list[LabelSurvey] = []
        self.wanted: Collection[str] | None = None  # The only columns to profile, if not all.
        self._rows = 0
        self._marked: collections.Counter[str] = collections.Counter()
        self._profiles: dict[str, Profile] = {}
        self._fixed: dict[str, Column] = {}  # Those whose kind a flag or the format settles.

        self._start = self._labelled(quiet=True)
        first = next(self._start)
        self._start = itertools.chain([first], self._start)
        self._source, self._names = first.source, first.names
        found = [first.find(name, "label") for name in labels]
        self.labels = found or [*filter(None, [first.source.label])]
        self._id = id_column and first.find(id_column, id_flag)
        self._weight = weight_column and first.find(weight_column, "weight_column")
        if first.has_header and not headerless:
            doubts.of_header(first)
        self._set_aside = dict.fromkeys(ignore, "by --ignore")
        self._set_aside |= {self._id: "the id"} if self._id else {}
        self._set_aside |= {self._weight: "the weight"} if self._weight else {}
        self._not_numbers = {names.fold(n) for n in [*ignore, self._id, *self.labels] if n}

    def choose_targets(self, given: str | None) -> None:
        """Reads as far as is needed to tell the kind of each label."""
        unused = [n for n, (kind, _) in self._source.kinds.items() if kind == Kind.IGNORED]
        taken = names.match([*self.labels, *self._set_aside, *unused], self._names).values()
        inputs = [each for each in self._names if each not in taken]
        for name in self.labels:
            if names.match(self._set_aside, [name]):
                raise UsageError(
                    f"{name!r} is the label, so it cannot be ignored, an id or a weight."
                )
            chunks = self._labelled(quiet=True) if self._surveys else self._start
            column = LabelColumn(self._weighted(chunks, quiet=True), name, inputs, self._marks)
            self._surveys.append(LabelSurvey(column, given))
        self._targets = [survey.target for survey in self._surveys]
        self._not_numbers -= {names.fold(t.label.name) for t in self._targets if t.is_number}
        del self._start

    def count(self) -> None:
        """Checks the labels and weights, and makes a profile of every other column."""
        units, missing = units_of(self._targets), self._options.missing_values
        for chunk in (chunks := self._weighted(self._labelled())):
            self._rows += len(chunk)
            with naming_strays(chunk, chunks, units, self._marks, missing):
                for survey in self._surveys:
                    survey.add(chunk, self._marks)
            if name := self._weight:
                self._marks.read(numbers.to_weights, chunk, name, chunk.find(name, "weight_column"))
            self._profile(chunk)
        if unknown := [name for name in self._set_aside if not names.match([name], self._fixed)]:
            raise UsageError(
                f"{self._where} has no column {listing(unknown)} (--ignore). "
                f"{suggestion(unknown[0], self._profiles)}"
            )

    def schema(self) -> Schema:
        """Decides, and reads the doubtful columns once more to find the values at fault."""
        options = self._options
        labels = [survey.label(self._where) for survey in self._surveys]
        verdicts = {
            name: kinds.Verdict(self._fixed[name])
            if name in self._fixed
            else kinds.decide(profile, self._rows, options.date_order, self._orders.used.get(name))
            for name, profile in self._profiles.items()
        }
        tagged = {label.aligned_with for label in labels if label.aligned_with}
        columns = _settle(verdicts, tagged, has_others=bool(self.wanted))
        labels = self._store_marks(columns, labels)
        schema = Schema(
            self._rows,
            tuple(columns.values()),
            labels=labels,
            id_column=self._id,
            weight_column=self._weight,
            column_names=options.column_names,
            text_format=self._source.text_format,
            missing_values=options.missing_values,
        )
        markers.warn_of(
            name_of(self._data), {c.name: self._marked[c.name] for c in schema.features}
        )
        for name, column in columns.items():
            doubts.of_column(column, self._profiles[name])
        if labels and not schema.features:
            reasons = listing(f"{column.name}: {column.note}" for column in columns.values())
            message = f"{self._where} has no column to learn {listing(self.labels)} from. {reasons}"
            raise UsageError(message.strip())
        self._confirm(schema, [c for c in schema.columns if verdicts[c.name].doubtful])
        return schema

    def _weighted(self, chunks: Iterator[Chunk], quiet: bool = False) -> Iterator[Chunk]:
        if self._weight and not self._options.keep_weightless:
            return skip_zero_weights(chunks, self._weight, self._marks, name_of(self._data), quiet)
        return chunks

    def _labelled(self, quiet: bool = False) -> Iterator[Chunk]:
        chunks = self._read(self._data)
        for target in self._targets if self._options.skip_unlabelled else ():
            chunks = skip_unlabelled(chunks, target, self._marks, quiet)
        return chunks

    def _may_hold_numbers(self, name: str) -> bool:
        is_code = name_hints.last_word(name) in name_hints.CODES
        return not is_code and names.fold(name) not in self._not_numbers

    def _profile(self, chunk: Chunk) -> None:
        profiles, labels = self._profiles, self.labels
        known_as = {found: n for n, found in names.match([*profiles, *labels], chunk.names).items()}
        aside = {found: n for n, found in names.match(self._set_aside, chunk.names).items()}
        distinct_limit = min(_DISTINCT_VALUES // max(len(chunk.names), 1), 20_000)
        wanted = names.match(self.wanted or (), chunk.names).values()
        for found in [*wanted, *aside] if self.wanted else chunk.names:
            name = known_as.get(found, found)
            if name in labels:
                continue
            if name not in profiles:
                profiles[name] = Profile(name, distinct_limit)
            if found in aside:
                self._fixed[name] = Column(name, Kind.IGNORED, note=self._set_aside[aside[found]])
            elif found in chunk.source.kinds:
                kind, note = chunk.source.kinds[found]
                self._fixed[name] = Column(name, kind, note=note)
            else:
                profiles[name].is_categorical |= found in chunk.source.categories
                profiles[name].numbers.units.has_durations |= chunk.holds_durations(found)
                choices = (each.of(chunk, name, found) for each in (self._marks, self._orders))
                with chunk.locating(name):
                    profiles[name].add(self._unmarked(name, chunk.raw(found)), *choices)
        if len(profiles) >= limits.COLUMNS:
            check_names([*profiles, *labels], chunk.source.name)

    def _unmarked(self, name: str, values: pa.Array) -> pa.Array:
        if not (missing := self._options.missing_values) or not cells.is_readable(values.type):
            return values
        self._marked[name] += markers.count(values, missing)
        return markers.blank(values, missing)

    def _store_marks(self, columns: dict[str, Column], labels: list[Label]) -> list[Label]:
        """A column that needed no decimal mark gets the one that the others agree on."""
        numeric = [n for n, c in columns.items() if c.kind is Kind.NUMBER or n == self._weight]
        targets = [label.name for label in labels if target_of(label).is_number]
        used = {n: self._marks.used[n] for n in numeric + targets if n in self._marks.used}
        agreed = next(iter(used.values())) if len(set(used.values())) == 1 else None

        def mark(name: str) -> str | None:
            return self._options.decimal or used.get(name, agreed)

        columns |= {n: dataclasses.replace(columns[n], decimal=mark(n)) for n in numeric}
        return [
            dataclasses.replace(e, decimal=mark(e.name)) if e.name in targets else e for e in labels
        ]

    def _confirm(self, schema: Schema, doubtful: Collection[Column]) -> None:
        """Reads columns as their kinds, which raises at the first value that is not."""
        if not doubtful:
            return
        converter = Converter(self._data, schema, self._options, self._expected, labelled=False)
        try:
            for chunk in (chunks := self._weighted(self._labelled())):
                found = names.match(self._profiles, chunk.names)
                with converter.naming_strays(chunk, chunks):
                    for column in doubtful:
                        converter.feature(column, chunk, found.get(column.name))
        except UsageError as error:
            raise UsageError(
                f"{error}\nOr leave the column out with --ignore; a --schema file can give it "
                "another kind."
            ) from None


def _settle(
    verdicts: Mapping[str, kinds.Verdict], tagged: Collection[str], has_others: bool
) -> dict[str, Column]:
    """Revises the verdicts that depend on the other columns."""
    columns = {name: verdict.column for name, verdict in verdicts.items()}

    def revise(name: str, kind: Kind) -> None:
        columns[name] = Column(name, kind, missing=columns[name].missing)

    for name in tagged:
        if columns[name].kind is not Kind.NUMERIC_SEQUENCE:
            revise(name, Kind.TOKENS)
    used = [name for name, column in columns.items() if column.kind is not Kind.IGNORED]
    if len(used) < 2 and not (tagged or has_others):
        for name in used or columns:
            if last_resort := verdicts[name].last_resort:
                revise(name, last_resort)
    return columns

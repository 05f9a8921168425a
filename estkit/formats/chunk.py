"""The data that a reader takes, what it hopes to find there, and the chunks of rows it gives."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from estkit.errors import UsageError, listing, printable, suggestion
from estkit.formats import cells, limits, plain
from estkit.formats.names import match, tidy
from estkit.formats.options import ReadOptions
from estkit.formats.sources import Data, name_of

TextFormat = Literal["conll", "fasttext"]

INDEX = "the frame's index"
NO_HEADER_HINT = "With no header, pass --column_names a,b,c; with one further down, --skip_rows."


@dataclasses.dataclass(frozen=True)
class Expected:
    """Hints for finding the table in a text file or a workbook.

    Attributes:
        names: Names that a header would hold.
        headerless: The columns that a file with no header may have; each differs in length.
        absent_label: A label that need not be there. Where it is not, a row of bare delimiters
            is an example with no values rather than a blank line.
        text_format: "delimited" if text is nothing else; or what bare words or lines are.
        inputs: The columns that a model reads.
    """

    names: tuple[str, ...] = ()
    headerless: tuple[tuple[str, ...], ...] = ()
    absent_label: str | None = None
    text_format: str | None = None
    inputs: tuple[str, ...] = ()

    def has_empty_examples(self, names: Iterable[str]) -> bool:
        """Whether, under this header, a row with no values is an example."""
        return self.absent_label is not None and not match([self.absent_label], names)


@dataclasses.dataclass
class Source:
    """One file or frame, and what its reader has learned of it.

    Attributes:
        label: The column that the format means as the label.
        kinds: For the columns whose kind the format settles, its name and a note.
        categories: The columns of a categorical type, whose values are codes even if numbers.
    """

    data: Data
    options: ReadOptions
    expected: Expected
    delimiter: str | None = None
    text_format: TextFormat | None = None
    label: str | None = None
    has_unnamed_values: bool = False
    kinds: dict[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    categories: set[str] = dataclasses.field(default_factory=set)

    @property
    def path(self) -> str:
        return name_of(self.data)

    @property
    def name(self) -> str:
        """For messages."""
        return printable(self.path)

    def is_named(self, extensions: str) -> bool:
        return bool(re.search(rf"(?i)\.({extensions})(\.gz)?$", self.path))

    def set_index(self, names: Sequence[str]) -> None:
        """Sets aside the columns that are the index of a pandas frame."""
        self.kinds |= dict.fromkeys(names, ("ignored", INDEX))


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file.

    Attributes:
        place: From a row of the table to "line 12" or the like. May be slow.
        sparse: Whether the format lets a row leave out the columns it has no value for.
        has_header: Set for the first rows of a delimited file, where the names may be data and
            the data may be names.
        advice: For a row with a bad value, what to do if it is no example.
    """

    source: Source
    table: pa.Table
    place: Callable[[int], str]
    sparse: bool = False
    has_header: bool | None = None
    advice: Callable[[int], str] = lambda row: ""

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @functools.cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        columns = list(_flattened(self.table.column_names, self.table.columns))
        check_names([name for name, _ in columns], self.source.name)
        return dict(columns)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def find(self, name: str, flag: str = "") -> str:
        """This file's spelling of a column that must be there."""
        if found := match([name], self._columns):
            return found[name]
        raise missing_column(self, name, flag)

    def raw(self, name: str) -> pa.Array:
        return plain.from_arrow(self._columns[name].combine_chunks())

    def holds_durations(self, name: str | None) -> bool:
        """Whether the numbers that `raw` gives are the seconds of typed durations."""
        return name is not None and pa.types.is_duration(self._columns[name].type)

    def ids(self, name: str) -> pa.Array:
        return plain.as_written(self._columns[name].combine_chunks())

    def values(self, name: str | None) -> pa.Array:
        """A column that the conversions can take. One that is not there is all missing."""
        if name is None:
            return pa.nulls(len(self), pa.string())
        values = self.raw(name)
        if not cells.is_readable(values.type):
            held = printable(cells.type_name(values.type))
            raise UsageError(
                f"{self.source.name}: column {name!r} holds {held}, "
                "which cannot be read. Use numbers, UTF-8 strings or lists of them."
            )
        return values

    def only(self, kept: np.ndarray) -> Chunk:
        """The rows that are flagged, which remember their places."""
        rows = np.flatnonzero(kept)
        return dataclasses.replace(
            self,
            table=self.table.filter(kept),
            place=lambda row: self.place(rows[row]),
            advice=lambda row: self.advice(rows[row]),
        )

    def _explain(self, name: str, error: cells.BadCell) -> str:
        hint = self.advice(error.row) if re.search("is not a|missing", error.problem) else ""
        where = f"{self.source.name}, {self.place(error.row)}, column {name!r}"
        return f"{where}: {error.problem}{hint}"

    @contextlib.contextmanager
    def locating(self, name: str) -> Iterator[None]:
        """Reports a bad value as the user's mistake, with its file, line and column."""
        try:
            yield
        except cells.BadCell as error:
            raise UsageError(self._explain(name, error)) from None


def flat_names(table: pa.Table) -> list[str]:
    """The names of its columns, where a struct is a column for each of its fields."""
    return [name for name, _ in _flattened(table.column_names, table.columns)]


def _flattened(
    names: Iterable[str], columns: Iterable[pa.ChunkedArray]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    for name, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type) and column.type != cells.MIXED:
            inner = (f"{name}.{field.name}" for field in column.type)
            yield from _flattened(inner, column.flatten())
        else:
            yield tidy(name), column


def check_names(names: Sequence[str], path: str, hint: str = "") -> None:
    """Refuses too many columns, and two of one name."""
    if len(names) > limits.COLUMNS:
        raise UsageError(
            f"{path} has {len(names):,} columns, and the limit is {limits.COLUMNS:,}. "
            "Keep fewer, or put related numbers in one list column."
        )
    if len(set(names)) < len(names):
        repeated = [name for name, count in collections.Counter(names).items() if count > 1]
        message = f"{path} has more than one column named {listing(repeated)}. Rename them."
        raise UsageError(f"{message}\n{hint}".strip())


def counted_place(unit: str, before: int, row: int) -> str:
    """The place of a row in a chunk that has `before` rows ahead of it."""
    return f"{unit} {before + row + 1}"


def listed_place(unit: str, numbers: Sequence[int], row: int) -> str:
    """The place of a row in a chunk whose rows have these `numbers`."""
    return f"{unit} {numbers[row]}"


def header_looks_like_data(names: Sequence[str]) -> bool:
    """Whether some name is a sentence, a lone date, or a number other than in 0, 1, 2."""
    numbers = [name for name in names if re.fullmatch(r"[+-]?[\d.,]+", name)]
    counted = len(numbers) > 1 and all(
        name.isdecimal() and numbers[0].isdecimal() and int(name) == int(numbers[0]) + index
        for index, name in enumerate(numbers)
    )
    dated = sum(bool(re.match(r"\d{1,4}[-/]\d\d?[-/]\d\d", name)) for name in names) == 1
    return bool(numbers and not counted) or dated or any(len(name.split()) > 6 for name in names)


def missing_column(chunk: Chunk, name: str, flag: str = "") -> UsageError:
    """The error for a column that is not there, with the likely causes."""
    names = [each[:40] for each in chunk.names]
    message = f"{chunk.source.name} has no column {name!r}{flag and f' (--{flag})'}."
    if names:
        message += f" {suggestion(name, names)}"
    if chunk.sparse and len(chunk) == 1:
        message += (
            "\nIf the file is one JSON object, write an object for each row: `jq .data` takes them "
            "out of the key 'data', and pandas' to_json needs orient='records'."
        ) * any(pa.types.is_nested(field.type) for field in chunk.table.schema)
    if chunk.has_header:
        looks = "Its first row looks like data. " * header_looks_like_data(chunk.names)
        message += f"\n{looks}{NO_HEADER_HINT}"
        if len(names) == 1:
            message += "\nIf it has more than one column, pass its --delimiter, such as space."
    return UsageError(message)

"""Some rows of a file as its format delivers them, and what a reader hopes to find there."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import final

import pyarrow as pa

from estkit.data import limits
from estkit.data.names import match, tidy
from estkit.data.options import ReadOptions
from estkit.data.values import cells
from estkit.data.values.dates import DateOrder
from estkit.data.values.numbers import DecimalMark
from estkit.errors import UsageError, listing, suggestion

NO_HEADER_HINT = "With no header, pass --column_names a,b,c; with one further down, --skip_rows."


@final
@dataclasses.dataclass(frozen=True)
class Expected:
    """Hints for finding the table in a delimited file.

    Attributes:
        names: Names that a header would hold.
        headerless: The columns that a file with no header may have; each differs in length.
        absent_label: A label that need not be there. Where it is not, a row of bare delimiters
            is an example with no values rather than a blank line.
    """

    names: tuple[str, ...] = ()
    headerless: tuple[tuple[str, ...], ...] = ()
    absent_label: str | None = None


@final
class Source:
    """One file, and what has been learned about it so far."""

    def __init__(self, path: str, options: ReadOptions, expected: Expected) -> None:
        self.path = path
        self.options = options
        self.expected = expected
        self.decimal = DecimalMark(options.decimal)
        self.date_order = DateOrder(options.date_order)


@final
@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file.

    Attributes:
        place: From a row of the table to "line 12" or the like. May be slow.
        sparse: Whether the format lets a row leave out the columns it has no value for.
        has_header: Set for the first rows of a delimited file, where the names may be data and
            the data may be names.
    """

    source: Source
    table: pa.Table
    place: Callable[[int], str]
    sparse: bool = False
    has_header: bool | None = None

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @functools.cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        table = self.table
        while any(pa.types.is_struct(type_) for type_ in table.schema.types):
            table = table.flatten()
        names = [tidy(name) for name in table.column_names]
        check_names(names, self.source.path)
        return dict(zip(names, table.columns, strict=True))

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def find(self, name: str, flag: str = "") -> str:
        """This file's spelling of a column that must be there."""
        if found := match([name], self._columns):
            return found[name]
        raise missing_column(self, name, flag)

    def raw(self, name: str) -> pa.Array:
        return cells.plain(self._columns[name].combine_chunks())

    def values(self, name: str | None) -> pa.Array:
        """A column that the conversions can take. One that is not there is all missing."""
        if name is None:
            return pa.nulls(len(self), pa.string())
        values = self.raw(name)
        if not cells.is_readable(values.type):
            raise UsageError(
                f"{self.source.path}: column {name!r} holds {values.type}, which cannot be read. "
                "Use numbers, UTF-8 strings or lists of them."
            )
        return values

    def neighbours(self, name: str | None) -> Iterator[pa.Array]:
        return (self.raw(other) for other in self._columns if other != name)

    def explain(self, name: str, error: cells.BadCell) -> str:
        hint = ""
        if self.has_header is not None and error.row == 0 and "is not a" in error.problem:
            hint = (
                "\nIf this row is not data (units, or a second header), remove it."
                if self.has_header
                else "\nIf this row is a header, pass --skip_rows 1."
            )
        where = f"{self.source.path}, {self.place(error.row)}, column {name!r}"
        return f"{where}: {error.problem}{hint}"

    @contextlib.contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Reports a bad value as the user's mistake, with its file, line and column."""
        try:
            yield
        except cells.BadCell as error:
            raise UsageError(self.explain(name, error)) from None


def check_names(names: Sequence[str], path: str, hint: str = "") -> None:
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
    return f"{unit} {before + row + 1}"


def header_looks_like_data(names: Sequence[str]) -> bool:
    """Whether some name is a sentence or a number, other than the 0, 1, 2 of a nameless table."""
    numbers = [name for name in names if re.fullmatch(r"[+-]?[\d.,]+", name)]
    counted = len(numbers) > 1 and all(
        name.isdecimal() and numbers[0].isdecimal() and int(name) == int(numbers[0]) + index
        for index, name in enumerate(numbers)
    )
    return bool(numbers and not counted) or any(len(name.split()) > 6 for name in names)


def missing_column(chunk: Chunk, name: str, flag: str = "") -> UsageError:
    names = [each[:40] for each in chunk.names]
    message = f"{chunk.source.path} has no column {name!r}{flag and f' (--{flag})'}."
    if names:
        message += f" {suggestion(name, names)}"
    if chunk.has_header:
        looks = "Its first row looks like data. " * header_looks_like_data(chunk.names)
        message += f"\n{looks}{NO_HEADER_HINT}"
        if len(names) == 1:
            message += "\nIf it has more than one column, pass its --delimiter."
    return UsageError(message)

"""Rows of a text file or a sheet, before it is known which of them are examples."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from estkit.formats import cells, plain


@dataclasses.dataclass(frozen=True)
class Rows:
    """Consecutive rows below a header.

    Attributes:
        find_lines: Gives the line, or the sheet's row, on which each starts. May be slow.
        ragged: By their lines, the rows that were padded or cut to fit, each with what words
            the error, should it be an example.
        values: A sheet's cells. A column's type depends on which rows are kept.
    """

    table: pa.Table
    find_lines: Callable[[], Sequence[int]]
    ragged: Mapping[int, Callable[[], str]] = dataclasses.field(default_factory=dict)
    values: Sequence[Sequence[object]] = ()

    @classmethod
    def of_values(
        cls, values: Sequence[Sequence[object]], names: Sequence[str], lines: Sequence[int]
    ) -> Rows:
        columns = [plain.from_python(column) for column in zip(*values, strict=True)]
        return cls(pa.table(columns or [[] for _ in names], names), lambda: lines, values=values)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @functools.cached_property
    def lines(self) -> Sequence[int]:
        return self.find_lines()

    def is_ragged(self, row: int) -> bool:
        return bool(self.ragged) and self.lines[row] in self.ragged

    def cells(self, row: int) -> list[str]:
        found = self.values[row] if self.values else (c[row].as_py() for c in self.table.columns)
        return ["" if cell is None else str(cell).strip() for cell in found]

    def words(self, column: int) -> pa.Array:
        """A column, with null for what did not come as text."""
        return cells.untyped(self.table.column(column).combine_chunks())

    def take(self, rows: Sequence[int] | np.ndarray) -> Rows:
        def lines() -> list[int]:
            return [self.lines[row] for row in rows]

        if self.values:
            values = [self.values[row] for row in rows]
            return Rows.of_values(values, self.table.column_names, lines())
        return Rows(self.table.take(np.asarray(rows, np.int64)), lines, self.ragged)

    def without(self, rows: Sequence[int]) -> Rows:
        return self.take(np.delete(np.arange(len(self)), rows)) if len(rows) else self

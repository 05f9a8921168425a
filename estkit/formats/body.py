"""Leaves out what is no example among the rows of a text file or a sheet, and says which."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.errors import UsageError, warn_once
from estkit.formats import cells, notes
from estkit.formats.chunk import Chunk, Source
from estkit.formats.layout import Layout
from estkit.formats.names import fold
from estkit.formats.rows import Rows
from estkit.formats.shape import is_sparse
from estkit.formats.totals import Totals

_AROUND = ' "\ufeff'  # Files that were joined have their byte-order marks inside.
_MOST_NAMED = 200
_KEEP = "To read every row, pass --rows_as_is."
_MESSAGES = {
    "repeat": f"left out {{}}, where the header is repeated. {_KEEP}",
    "note": f"left out {{}}, as notes on the table. {_KEEP}",
    "total": f"left out {{}}, as totals: the numbers are the sums of other rows. {_KEEP}",
    "doubt": (
        "{} may hold totals, but the numbers are not the sums of other rows, so each is read as "
        "an example. If it is not one, remove it, or end the table above it with --last_row."
    ),
}


def examples(source: Source, layout: Layout, parts: Iterable[Rows]) -> Iterator[Chunk]:
    """The rows that are examples."""
    body = _Body(source, layout)
    if len(layout.names) > 1 and not source.options.rows_as_is:
        parts = body.without_notes(map(body.without_repeats, parts))
        parts = body.without_totals(parts) if layout.shape.amounts else parts
    has_header: bool | None = layout.has_header
    for rows in filter(len, parts):
        body.refuse_ragged(rows)
        place = functools.partial(body.place, rows)
        advice = functools.partial(body.advice, rows, has_header)
        yield Chunk(source, rows.table, place, has_header=has_header, advice=advice)
        has_header = None
    body.warn()


class _Body:
    """Each rule takes out one sort of row, and records its lines."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source, self._layout, self._shape = source, layout, layout.shape
        self._lines: dict[str, list[int]] = collections.defaultdict(list)
        self._has_sound_rows = False

    def without_repeats(self, rows: Rows) -> Rows:
        """Pages of a report, and files that were joined, repeat the header and the titles."""
        heads, alike = self._layout.heads, np.zeros(len(rows), bool)
        firsts = collections.defaultdict(list)
        for head in heads:
            column = next(index for index, cell in enumerate(head) if cell.strip())
            firsts[column].append(head[column].strip(_AROUND))
        for column, values in firsts.items():
            if cells.may_contain(text := rows.words(column), *map(str.encode, values)):
                alike |= cells.mask(pc.is_in(pc.utf8_trim(text, _AROUND), pa.array(values)))
        known = [*map(_folded, heads)] if alike.any() else []
        found = [row for row in np.flatnonzero(alike).tolist() if _folded(rows.cells(row)) in known]
        return self._without(rows, found, "repeat")

    def without_notes(self, parts: Iterable[Rows]) -> Iterator[Rows]:
        """A footer is held back until the file ends, since a row of data may yet follow it."""
        footer: list[Rows] = []
        earlier = None
        for rows in _advising(filter(len, parts), footer):
            first = notes.after_last_record(rows, self._shape)
            if footer and first == 0 and sum(map(len, footer)) < notes.MOST_ROWS:
                footer.append(rows)
                continue
            end = len(rows)
            if first is not None:
                end = notes.footer_start(rows, first, earlier, self._shape)
            kept = rows if end == len(rows) else rows.take(range(end))
            earlier = kept if end else earlier
            yield from (self._without_comments(each, earlier or each) for each in [*footer, kept])
            footer[:] = [rows.take(range(end, len(rows)))] * (end < len(rows))
        for rows in footer:
            filled = [row for row in range(len(rows)) if any(rows.cells(row))]
            self._record(rows, filled, "note")

    def _without_comments(self, rows: Rows, table: Rows) -> Rows:
        """Inside a table, only a marked line of the wrong width is a note."""
        if not rows.ragged:
            return rows
        sound = table.without([row for row in range(len(table)) if table.is_ragged(row)])
        found = [
            row
            for row in filter(rows.is_ragged, range(len(rows)))
            if notes.is_comment(rows, row, sound, self._shape)
        ]
        return self._without(rows, found, "note")

    def without_totals(self, parts: Iterable[Rows]) -> Iterator[Rows]:
        totals, parts = Totals(self._shape), filter(len, parts)
        while (rows := next(parts, None)) is not None:
            self.refuse_ragged(rows)
            found, above, declared = totals.among(rows)
            if len(above) > len(found):
                following = list(itertools.islice(parts, 1))
                parts, found = itertools.chain(following, parts), found if following else above
            self._record(rows, [*{*declared} - {*found}], "doubt")
            yield self._without(rows, found, "total")

    def _without(self, rows: Rows, found: Sequence[int], reason: str) -> Rows:
        self._record(rows, found, reason)
        return rows.without(found)

    def _record(self, rows: Rows, found: Sequence[int], reason: str) -> None:
        self._lines[reason] += (rows.lines[row] for row in found)

    def warn(self) -> None:
        for reason, message in _MESSAGES.items():
            if lines := sorted({*self._lines[reason]}):
                named = message.format(_listing(self._layout.unit, lines))
                warn_once(f"{self._source.name}: {named}")

    def refuse_ragged(self, rows: Rows) -> None:
        for row in filter(rows.is_ragged, range(len(rows)) if rows.ragged else ()):
            advice = self._where_it_ends(rows, row)
            if not self._has_sound_rows and all(map(rows.is_ragged, range(len(rows)))):
                advice = "\nIf each row starts with a row name, give that column a name too."
            raise UsageError(rows.ragged[rows.lines[row]]() + advice)
        self._has_sound_rows = True

    def place(self, rows: Rows, row: int) -> str:
        return f"{self._layout.unit} {rows.lines[row]}"

    def advice(self, rows: Rows, has_header: bool | None, row: int) -> str:
        """For a bad value, in case its row is no example."""
        if row or has_header is None:
            found = rows.cells(row)
            is_note = any(found) and (is_sparse(found) or self._shape.count(found)[1] > 1)
            return self._where_it_ends(rows, row) if is_note else ""
        if has_header:
            return (
                "\nIf this row is not data (units, or a second header), remove it, or pass "
                f"--skip_rows {rows.lines[row]} with --column_names."
            )
        return "\nIf this row is a header, pass --skip_rows 1."

    def _where_it_ends(self, rows: Rows, row: int) -> str:
        return f"\nIf the table ends above it, pass --last_row {rows.lines[row] - 1}."


def _advising(parts: Iterable[Rows], footer: list[Rows]) -> Iterator[Rows]:
    """Notes are often quoted carelessly, so an error says where any `footer` has begun."""
    try:
        yield from parts
    except UsageError as error:
        for line in (rows.lines[0] for rows in footer):
            raise UsageError(
                f"{error}\nIf only notes follow from line {line}, pass --last_row {line - 1}."
            ) from None
        raise


def _folded(row: Sequence[str]) -> list[str]:
    return [fold(text) for cell in row if (text := cell.strip(_AROUND))]


def _listing(unit: str, lines: Sequence[int]) -> str:
    """The lines, with each run of them as one item.

    >>> _listing("line", [3, 7, 8, 9])
    'lines 3, 7 to 9'
    """
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    named = [f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs[:_MOST_NAMED]]
    more = sum(map(len, runs[_MOST_NAMED:]))
    return f"{unit}{'s' * (len(lines) > 1)} {', '.join(named)}" + f" and {more:,} more" * (more > 0)

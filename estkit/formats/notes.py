"""Tells the notes below or inside a table from its rows."""

from __future__ import annotations

import re

import pyarrow.compute as pc

from estkit.formats import cells
from estkit.formats.rows import Rows
from estkit.formats.shape import Shape, is_sparse, is_word

MOST_ROWS = 500

# "* Provisional", "(120 rows)", "a) Estimate", "Source: ...", "---"
_MARK = r"^([*#†‡©(\[].*[^\W\d]|\w{1,2}[).] |[^:,]{2,30}:( |$)|[-=_`]{3})"
_PROSE_WORDS = 4


def _is_record(rows: Rows, row: int, shape: Shape) -> bool:
    """Whether a row has the looks of an example, be it a faulty one."""
    found = rows.cells(row)
    figures, words = shape.count(found)
    return not (is_sparse(found) or words > figures or (rows.is_ragged(row) and not figures))


def after_last_record(rows: Rows, shape: Shape) -> int | None:
    """The row that follows it. None if more rows do than a footer has."""
    for row in reversed(range(len(rows))):
        if _is_record(rows, row, shape):
            return row + 1
        if len(rows) - row > MOST_ROWS:
            return None
    return 0


def footer_start(rows: Rows, first: int, earlier: Rows | None, shape: Shape) -> int:
    """The first note from row `first` on, with any blank rows above it; else the rows' end."""
    if first == len(rows) or (above := rows.take(range(first)) if first else earlier) is None:
        return len(rows)
    spacing = _gap(above, len(above) - 2, above.lines[-1]) if len(above) > 1 else 0
    start = first  # Of the blank rows that lead up to the row in question.
    for row in (row for row in range(first, len(rows)) if any(rows.cells(row))):
        before, index = (rows, row - 1) if row else (above, len(above) - 1)
        is_apart = start < row or _gap(before, index, rows.lines[row]) > spacing
        if _is_note(rows.cells(row), above, shape, is_apart):
            return start
        start = row + 1
    return len(rows)


def _gap(rows: Rows, row: int, line: int) -> int:
    """The blank lines between a row and the line on which the next one starts."""
    return line - rows.lines[row] - "".join(rows.cells(row)).count("\n") - 1


def is_comment(rows: Rows, row: int, table: Rows, shape: Shape) -> bool:
    """Whether a row inside the table starts with a note's mark, as no row of `table` does."""
    found = rows.cells(row)
    is_marked = re.match(_MARK, found[0]) and not _is_record(rows, row, shape)
    return bool(is_marked) and _is_note(found, table, shape, is_apart=False)


def _is_note(row: list[str], table: Rows, shape: Shape, is_apart: bool) -> bool:
    """Whether a row that is no record has text unlike any that its column has in `table`.

    After a blank row any new text will do. Otherwise it needs a note's mark, or many more words.
    """
    column = 0 if re.match(_MARK, row[0]) else row.index(max(row, key=len))
    text, usual = row[column], pc.utf8_trim_whitespace(table.words(column).drop_null()[-1000:])
    is_marked = bool(re.match(_MARK, text))
    has_figures = shape.count(["", *row[1:]])[0] > 0  # The first may be a footnote's number.
    if not is_marked and (has_figures or not is_word(text)):
        return False
    if is_apart:
        return not pc.equal(usual, text).true_count
    words = cells.lengths(pc.utf8_split_whitespace(usual))
    if words.sum() > _PROSE_WORDS * len(words):
        return False
    if is_marked:
        return not cells.matches(usual, _MARK).any()
    return len(text.split()) > max(1.5 * words.max(initial=0), 2)

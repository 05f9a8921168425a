"""A header of several rows: groups above the names, and units or the names' ends below them."""

from __future__ import annotations

import collections
import re
from collections.abc import Collection, Sequence
from typing import TypeAlias

from estkit.formats.names import fold, tidy
from estkit.formats.shape import Shape, is_figure, is_word

MOST_ROWS = 4

_Cells: TypeAlias = Sequence[str]
_YEAR = re.compile(r"(19|20)\d\d")


def is_complete(row: _Cells, shape: Shape) -> bool:
    """Whether a row has a name of its own for each column that holds values."""
    used = [name.strip() for name, cells in zip(row, shape.columns, strict=False) if any(cells)]
    return all(used) and len(set(used)) == len(used)


def has_numbers(row: _Cells) -> bool:
    """Whether a row has a figure other than a year, as no header has."""
    return any(is_figure(cell) and not _YEAR.fullmatch(cell.strip()) for cell in row)


def continues(header: Sequence[_Cells], row: _Cells, below: Shape) -> bool:
    """Whether `row` is more of the header: it has words where the rows below have figures."""
    cells = [cell.strip() for cell in row]
    if len(header) > 1 and not any(cells[1:]) and not is_figure(cells[0]):
        return True  # pandas gives the name of the index a row of its own.
    has_groups = not is_complete(["-", *header[-1][1:]], below)  # An index often has no name.
    words = 0
    for index, (cell, column) in enumerate(zip(cells, below.columns, strict=False)):
        is_year = has_groups and _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, column))
        if is_word(cell) and cell in column:
            return False
        if index in below.numeric:
            if is_figure(cell) and not is_year:
                return False
            words += bool(is_year) or is_word(cell)
    # One word in a full row is as likely a mistake in the first example.
    return words > 1 or (words == 1 and ("" in cells or has_groups or cells[-1][-1] in ")]"))


def names_of(header: Sequence[_Cells], expected: Collection[str], shape: Shape) -> list[str]:
    """A name for each column, or "". Of the ways to read several rows, `expected` picks one."""
    rows = [[tidy(cell) for cell in row] for row in header]
    spread = [_spread(row, rows[index + 1 :]) for index, row in enumerate(rows)]
    dotted, spaced = (
        [gap.join(dict.fromkeys(filter(None, parts))) for parts in zip(*spread, strict=True)]
        for gap in ". "
    )
    # The first row that names every column, and failing that the lowest, is the likeliest.
    complete = [index for index, row in enumerate(rows) if is_complete(row, shape)]
    order = [*complete, *reversed(range(len(rows)))]
    ways = [*(_from_row(index, rows, spread, dotted) for index in order), dotted, spaced]
    return max(ways, key=lambda names: sum(fold(name) in expected for name in names))


def _spread(row: _Cells, lower: Sequence[_Cells]) -> list[str]:
    """A group's name is written once, above the first of its columns."""
    names = list(row)
    for index in range(1, len(row)):
        if not row[index] and all(any(other[i] for other in lower) for i in (index - 1, index)):
            names[index] = names[index - 1]
    return names


def _from_row(
    main: int, rows: Sequence[_Cells], spread: Sequence[_Cells], dotted: _Cells
) -> list[str]:
    """For each column, the nearest name to the `main` row that no other column shares."""
    counts = [collections.Counter(row) for row in spread]
    lower, upper = range(main, len(rows)), range(main - 1, -1, -1)

    def name(column: int) -> str:
        for index in (*lower, *upper):
            if cell := spread[index][column]:
                if counts[index][cell] == 1:
                    return cell
                if not any(row[column] for row in rows[index + 1 :]):
                    break
        return dotted[column]

    names = [name(column) for column in range(len(dotted))]
    times = collections.Counter(names)
    return [whole if times[n] > 1 else n for n, whole in zip(names, dotted, strict=True)]

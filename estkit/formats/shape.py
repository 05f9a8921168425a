"""What a table's rows look like, so that a row of another sort stands out.

Numbers are known here only by their looks. The spellings of `estkit.columns` grow with each
release, and must not change which rows a stored run has.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

# A number, a date or a time, with any signs around it.
_FIGURE = re.compile(r"(?:[A-Z]{1,2}\$)?\W{0,3}\d[\d\s.,'\u2019/:+TZeE-]{0,40}\W{0,3}")
_NOT_AN_AMOUNT = re.compile(r"\d[-/:]\d|\.\d\d?\.")
_DECIMAL_COMMA = re.compile(r",(\d\d?|\d{4,})\D*$|\.\d{3}[.,]\d|^\D*0,")
_NO_VALUE = re.compile(
    r"(?i)[-\u2013\u2014.:?*\u2026]*|<?n/?a>?|na[nt]|null|none|\\n|unknown|missing|[+-]?inf|#[\w/]+[!?]?"
)
_SAMPLE_CELLS = 300


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a figure nor a mark for a missing value."""
    return not (is_figure(cell) or _NO_VALUE.fullmatch(cell.strip()))


def is_sparse(cells: Sequence[str]) -> bool:
    """Whether a row has as few values as a title or a note has."""
    return sum(bool(cell.strip()) for cell in cells) <= min(len(cells) / 2, 2)


class Shape:
    """The columns of some first rows, which are all of one width.

    Attributes:
        columns: The cells of each.
        numeric: Those that hold figures.
        amounts: Those of them that can be added up.
        labels: The others, unless they are often empty.
        has_decimal_comma: Whether some amount shows one.
    """

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        rows = [row for row in rows if not is_sparse(row)] or rows
        rows = rows[: max(_SAMPLE_CELLS // len(rows[0]), 10)] if rows and rows[0] else []
        self.columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
        self.numeric: list[int] = []
        self.amounts: list[int] = []
        self.labels: list[int] = []
        self.has_decimal_comma = False
        for index, column in enumerate(self.columns):
            figures = list(filter(is_figure, column))
            if is_numeric := len(figures) > sum(map(is_word, column)):
                self.numeric.append(index)
            if is_numeric and not _NOT_AN_AMOUNT.search(figures[-1]):
                self.amounts.append(index)
                self.has_decimal_comma |= any(map(_DECIMAL_COMMA.search, figures))
            elif 2 * column.count("") < len(column):
                self.labels.append(index)

    def count(self, cells: Sequence[str]) -> tuple[int, int]:
        """The figures and the words that a row has in the numeric columns."""
        found = [cells[index] for index in self.numeric]
        return sum(map(is_figure, found)), sum(map(is_word, found))

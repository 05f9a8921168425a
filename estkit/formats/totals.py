"""Finds totals and subtotals: rows whose numbers are the sums of a run of their neighbours.

A word such as "Total" proves nothing, as a company may have that name. It only lowers the bar for
the arithmetic, which without it must be too exact for chance.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.errors import warn_once
from estkit.formats import cells, plain
from estkit.formats.chunk import Chunk
from estkit.formats.rows import Rows
from estkit.formats.shape import Shape

_TOTAL = "total[set]?|totaal|sum|summ?a|summe|somme|(ins)?gesamt|итого|合計|合计"
_SUBTOTAL = r"(?i)^ *((sub|sous|grand)[- ]?tota|zwischensumme|gesamtergebnis|小計|小计)"
_ENDS_IN_TOTAL = rf"(?i)(^|[ (*])({_TOTAL})[ :)*]*$"
_STARTS_WITH_TOTAL = rf"(?i)^[ (*]*({_TOTAL}|all|overall)([ :,)]|$)"
_ANY_NAME = rf"(?i)tota|all|小計|小计|{_TOTAL}"
_SUMMARY = re.compile(rf"(?i)(grand )?({_TOTAL}|average|mean|median|count|std\.? ?dev)\s*:?")

_EXACT, _ROUNDED, _INCOMPLETE = 1e-9, 0.002, 0.15  # Published totals count suppressed rows too.
_LEVELS = 4
_LONG_RUN = 8  # In a shorter one, 1 + 2 = 3 and its multiples come about by chance.
_LABEL_COLUMNS = 6
_LABEL_BYTES = 80
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view(), cells.MIXED


def warn_of_summaries(chunk: Chunk, among: slice) -> None:
    """Names the rows, of any source, that a word alone suggests are no examples."""
    for column in (each for each in chunk.table.columns[:2] if each.type in _TEXT_TYPES):
        text = cells.untyped(plain.from_arrow(column.combine_chunks()))
        for row in range(len(chunk))[among]:
            cell = text[row].as_py() or ""
            if _SUMMARY.fullmatch(cell.strip()) and pc.equal(text, cell).true_count == 1:
                warn_once(
                    f"{chunk.source.name}, {chunk.place(row)} looks like a row of totals, and is "
                    "read as an example. If it is not one, remove it."
                )


class Found(NamedTuple):
    """Positions among some rows.

    Attributes:
        below: The totals of the rows above them.
        above: The totals of the rows below them, which count only if the table ends here.
        declared: The rows that say that they are totals, whether or not they add up.
    """

    below: list[int]
    above: list[int]
    declared: list[int]


class Totals:
    """Follows the sums of a table's rows, which it is given in order."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self._is_first, self._heeds_names = shape, True, True
        self._columns = shape.amounts[:2] + shape.amounts[2:][-6:]
        self._sums = _Sums(len(self._columns))

    def among(self, rows: Rows) -> Found:
        is_first, self._is_first = self._is_first, False
        if not (is_first or self._sums.has_totals):
            # A sum of so many rows is proof in two columns, and parsing them all would be slow.
            self._columns, self._sums.since = self._columns[-2:], self._sums.since[..., -2:]
        part, found = self._search(rows, is_first)
        best = max(found.below, found.above, key=len)
        if is_first and best and 2 * part.marks.named[best].sum() < part.marks.named.sum():
            # Most rows with such a word do not add up, so here it is a name like any other.
            self._heeds_names, self._sums = False, _Sums(len(self._columns))
            return self._search(rows, is_first)[1]
        return found

    def _search(self, rows: Rows, is_first: bool) -> tuple[_Part, Found]:
        columns = (rows.table.column(column).combine_chunks() for column in self._columns)
        amounts = np.array([_amounts(each, self._shape.has_decimal_comma) for each in columns]).T
        marks = functools.partial(_marks, rows, self._shape, self._heeds_names)
        part = _Part(amounts, marks, is_watched=is_first or self._sums.has_totals)
        below, above = list(self._sums.totals(part)), _totals_above(part) if is_first else []
        return part, Found(below, above, np.flatnonzero(part.restarts).tolist())


def _totals_above(part: _Part) -> list[int]:
    """Statistics offices put a total first. It may be the sum of only some of the other rows."""
    first, rest = part.amounts[0], part.amounts[1:]
    ends = np.flatnonzero(_are_near(first, rest.cumsum(axis=0), _EXACT).all(axis=1))[:1] + 2
    for end in [len(part.amounts), *(ends.tolist() if _digits(first) >= 8 else ())]:
        if found := [end - 1 - row for row in _Sums(len(first)).totals(part.upwards(end))]:
            return found
    return []


class _Marks(NamedTuple):
    """For each row, whether it has a word for a total, lacks a label, and says it is a total."""

    named: np.ndarray
    unlabelled: np.ndarray
    declared: np.ndarray


def _marks(rows: Rows, shape: Shape, heeds_names: bool) -> _Marks:
    named, unlabelled, ending, subtotal = np.zeros((4, len(rows)), bool)
    for column in {*range(min(rows.table.num_columns, _LABEL_COLUMNS))} - {*shape.amounts[1:]}:
        text = rows.words(column)
        # One search of all the characters is far quicker than one of each cell.
        if not cells.matches(pa.array([bytes(text.buffers()[2] or b"")]).view("str"), _ANY_NAME)[0]:
            continue
        text = cells.blank_out(text, pc.greater(pc.binary_length(text), _LABEL_BYTES))
        named |= cells.matches(text, _STARTS_WITH_TOTAL)
        ending |= cells.matches(text, _ENDS_IN_TOTAL)
        subtotal |= cells.matches(text, _SUBTOTAL)
    for column in shape.labels[:_LABEL_COLUMNS]:
        is_null = cells.mask(rows.table.column(column).combine_chunks().is_null())
        unlabelled |= is_null | cells.mask(pc.equal(rows.words(column), ""))
    declared = subtotal | (ending & unlabelled)
    return _Marks(declared | named | ending if heeds_names else declared, unlabelled, declared)


@dataclasses.dataclass
class _Part:
    """Some rows' amounts, with 0 for a missing one; and their marks, which take longer to find."""

    amounts: np.ndarray
    find_marks: Callable[[], _Marks]
    is_watched: bool = False

    @functools.cached_property
    def marks(self) -> _Marks:
        return self.find_marks()

    def upwards(self, end: int) -> _Part:
        order = slice(end - 1, None, -1)
        return _Part(self.amounts[order], lambda: _Marks(*(each[order] for each in self.marks)))

    def may_be_totals(self, start: int, sums: np.ndarray) -> np.ndarray:
        """Which of the rows from `start` on are near enough to their `sums` for a closer look."""
        rows = slice(start, start + len(sums))
        near = _are_near(self.amounts[rows], sums, _INCOMPLETE).max(axis=1)
        if not near.any():
            return near
        exact = _are_near(self.amounts[rows], sums, _EXACT).max(axis=1)
        return exact | (near & self.marks.named[rows])

    @functools.cached_property
    def restarts(self) -> np.ndarray:
        """The rows after which a new run starts, even if they do not add up."""
        return self.marks.declared if self.is_watched else np.zeros(len(self.amounts), bool)

    @functools.cached_property
    def is_signed(self) -> np.ndarray:
        return self.amounts.min(axis=0) < 0


class _Sums:
    """Running sums.

    Attributes:
        since: The sums of each column, and the counts of their terms that are not 0: since the
            last row that claimed to be a total, the last subtotal, the last total of those, etc.
    """

    def __init__(self, width: int) -> None:
        self.since = np.zeros((1 + _LEVELS, 2, width))
        self.has_totals = self._had_no_name = False

    def totals(self, part: _Part) -> Iterator[int]:
        start, size = 0, 64 if self.has_totals else len(part.amounts)
        while start < len(part.amounts):
            window = part.amounts[start : start + size]
            event = self._first_event(part, start, window)
            passed = window if event is None else window[: event[0]]
            self.since += passed.sum(axis=0), np.count_nonzero(passed, axis=0)
            start, size = start + len(passed), 2 * size
            if event is None:
                continue
            if (level := event[1]) is None:
                self.since[0] = 0
            else:
                self.since[: max(level, 1) + 1] = 0
                self.has_totals, self._had_no_name = True, not part.marks.named[start]
                yield start
            start, size = start + 1, 64

    def _first_event(
        self, part: _Part, start: int, window: np.ndarray
    ) -> tuple[int, int | None] | None:
        """The window's first total and its level; or its first restart, which has no level."""
        above = window.cumsum(axis=0) - window
        since = self.since
        # Of levels with the same sums, the lowest is meant.
        levels = [n for n in range(len(since)) if n == 0 or (since[n] != since[n - 1]).any()]
        near = {n: part.may_be_totals(start, since[n, 0] + above) for n in levels}
        restarts = part.restarts[start : start + len(window)]
        if not len(rows := np.flatnonzero(np.any([restarts, *near.values()], axis=0))):
            return None
        terms = (window != 0).cumsum(axis=0) - (window != 0)
        for row in rows.tolist():
            for level in (n for n in levels if near[n][row]):
                sums, counts = since[level] + (above[row], terms[row])
                is_total = self._bears_out if part.marks.named[start + row] else self._proves
                if is_total(part, start + row, sums, counts):
                    return row, level
            if restarts[row]:
                return row, None
        return None

    def _bears_out(self, part: _Part, row: int, sums: np.ndarray, terms: np.ndarray) -> bool:
        """Whether a row that is named like a total is one. Its other numbers may be means."""
        values, declared = part.amounts[row], part.marks.declared[row]
        filled, exact = np.count_nonzero(values), _are_near(values, sums, _EXACT)
        slack = np.abs(values - sums) <= terms * np.array([*map(_last_place, values)])
        rounded = _are_near(values, sums, _ROUNDED) & slack & (terms > 1)
        if 2 * rounded.sum() >= filled and not np.isin(values[rounded], range(10)).all():
            return True
        if declared and (_are_near(values, sums, _INCOMPLETE) & (terms > 4)).any():
            return True
        if exact.sum() < filled:
            return _digits(values[exact & (terms > 1)]) >= 3
        # It may be the total of one row, unless that row has the name too.
        is_new = not part.marks.named[row - 1]
        return bool(declared or self.has_totals or (is_new and _digits(values) >= 3))

    def _proves(self, part: _Part, row: int, sums: np.ndarray, terms: np.ndarray) -> bool:
        """Whether the arithmetic alone shows a total."""
        values, unlabelled = part.amounts[row], part.marks.unlabelled[row]
        filled, exact = np.count_nonzero(values), _are_near(values, sums, _EXACT)
        if 2 * exact.sum() + unlabelled <= filled or (run := terms[exact].max(initial=0)) < 2:
            return False
        # A sum of signed numbers comes back to any small value sooner or later.
        digits = _digits(values[exact & (terms > 1) & ~part.is_signed])
        if run >= _LONG_RUN:
            return digits >= (2 if unlabelled or row == len(part.amounts) - 1 else 4)
        if exact.sum() < filled:
            return False
        if self._had_no_name or (run > 2 and digits >= (2 if unlabelled else 15)):
            return True
        return digits >= 4 and _has_exact_total(part.amounts[row + 1 :][:100])


def _are_near(values: np.ndarray, sums: np.ndarray, tolerance: float) -> np.ndarray:
    return np.abs(values - sums) < tolerance * np.abs(values)


def _has_exact_total(amounts: np.ndarray) -> bool:
    exact = _are_near(amounts, amounts.cumsum(axis=0) - amounts, _EXACT)
    return bool(((exact == (amounts != 0)).all(axis=1) & exact.any(axis=1))[2:].any())


def _digits(values: Iterable[float]) -> int:
    """The significant digits after each first one. Each makes a chance match ten times rarer."""
    return sum(len(f"{abs(value):.8e}"[2:10].rstrip("0")) for value in values)


def _last_place(value: float) -> float:
    """What the last significant digit counts: 100 for 1200, and 0.1 for 12.5."""
    return 10.0 ** (int(f"{value:e}".partition("e")[2]) - _digits([value]))


def _amounts(values: pa.Array, has_decimal_comma: bool) -> np.ndarray:
    if values.type == cells.MIXED:
        typed = _amounts(values.flatten()[1], has_decimal_comma)
        return typed + _amounts(cells.untyped(values), has_decimal_comma)
    if values.type == pa.string():
        values = _parsed(values, has_decimal_comma)
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.abs(numbers) < 1e30, numbers, 0)


def _parsed(text: pa.Array, has_decimal_comma: bool) -> pa.Array:
    if not has_decimal_comma:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.without(text, ("", "NA", "?")).cast(pa.float64())
    mark = "," if has_decimal_comma else "."
    text = pc.replace_substring_regex(text, rf"[^A-Za-z\d{mark}(\x{{2212}}-]|[A-Z]+\$", "")
    text = pc.replace_substring(pc.replace_substring_regex(text, r"[(\x{2212}]", "-"), ",", ".")
    return cells.blank_out(text, ~cells.matches(text, r"^-?(\d+\.?\d*|\.\d+)$"))

"""Finds the table in a delimited file: its delimiter, its header and the titles above it."""

from __future__ import annotations

import collections
import csv
import dataclasses
import io
import itertools
from collections.abc import Iterator
from typing import NamedTuple, final

from estkit.data import limits
from estkit.data.formats.chunk import NO_HEADER_HINT, Source, check_names, header_looks_like_data
from estkit.data.names import fold, tidy
from estkit.data.notices import warn_once
from estkit.data.values.cells import show
from estkit.errors import UsageError

# Commas turn up in text and in numbers, so any other delimiter that fits as well is likelier.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_SAMPLE_ROWS = 200
_MOST_TITLES = 50


class Record(NamedTuple):
    start: int  # The lines above it.
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@final
@dataclasses.dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    width: int  # More than the names if rows end in spare delimiters.
    lines_above: int
    has_header: bool


def records(text: str, delimiter: str, quoted: bool) -> Iterator[Record]:
    """Rows with their lines, which Arrow does not report. For samples and messages only."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.ROW_CHARACTERS))
    reader = csv.reader(
        io.StringIO(text.replace("\0", "\ufffd")),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
    )
    start = 0
    for cells in reader:
        yield Record(start, reader.line_num, cells)
        start = reader.line_num


@final
class _Sample:
    """The first rows as one delimiter would split them."""

    def __init__(self, text: str, delimiter: str, quoted: bool, source: Source) -> None:
        self.delimiter = delimiter
        self._quoted = quoted
        self._always_spaced = text.count(delimiter) == text.count(f"{delimiter} ")
        self._source = source
        self._expected = {fold(name) for name in source.expected.names}
        rows = (row for row in records(text, delimiter, quoted) if row.filled)
        self.rows = list(itertools.islice(rows, _SAMPLE_ROWS))
        widths = collections.Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=lambda width: (widths[width], width), default=1)
        self.regularity = widths[self.width] / max(len(self.rows), 1)
        self.header = self._named_header()

    def _named_header(self) -> int | None:
        """The row with the expected names, if nothing above it could be a full row."""
        for index, row in enumerate(self.rows[:_MOST_TITLES]):
            if 2 * row.filled >= self.width and self._has_names(row):
                return index
            full = row.filled >= max(self.width - 1, 2) and len(row.cells) >= self.width
            if full or self.width == 1 or self._source.options.skip_rows is not None:
                break
        return None

    def _has_names(self, row: Record) -> bool:
        named = [cell for cell in row.cells if fold(cell) in self._expected]
        if not self._source.expected.headerless or len(named) in (0, row.filled):
            return bool(named)
        # The row may be data that happens to spell a name, as "spam" does in a column "spam".
        recurs = any(named[0] in other.cells for other in self.rows if other is not row)
        enough = 2 * len(named) >= min(row.filled, len(self._expected))
        return enough and not recurs and not header_looks_like_data(row.cells)

    def headerless_names(self) -> tuple[str, ...] | None:
        for names in self._source.expected.headerless:
            if len(names) == self.width:
                return names
        used = self.used_width(self.rows)
        return next(
            (n for n in self._source.expected.headerless if used <= len(n) < self.width), None
        )

    def used_width(self, rows: list[Record]) -> int:
        """The width of the regular rows, less the columns at their end that are always empty."""
        regular = [row.cells for row in rows if len(row.cells) == self.width]
        width = self.width if regular else 0
        while width and not any(cells[width - 1].strip() for cells in regular):
            width -= 1
        return width

    def titles(self) -> int:
        if self.header is not None:
            return self.header
        if self.width == 1 or self._source.options.skip_rows is not None:
            return 0

        def is_title(row: Record) -> bool:
            if self._source.expected.headerless:
                return len(row.cells) == 1
            short = row.filled == 1 or row.filled == 2 < self.width / 2
            return short and bool(row.cells[0].strip())

        count = sum(1 for _ in itertools.takewhile(is_title, self.rows))
        return count if count < min(len(self.rows), _MOST_TITLES) else 0

    def merit(self) -> tuple[float, ...]:
        fits = self.headerless_names() is not None
        if self.delimiter == _NO_DELIMITER:
            # One column: it yields to a delimiter that splits nearly every row alike.
            return (self.header is not None, fits, 0.9 if fits else 0.3, self._quoted)
        split = self.width > 1 and (self.header is not None or not self._splits_prose())
        return (
            split and self.header is not None,
            split and fits,
            split * self.regularity,
            self._quoted,
        )

    def _splits_prose(self) -> bool:
        """Whether a file that may be bare text has merely a comma in each sentence."""
        may_be_text = any(len(names) == 1 for names in self._source.expected.headerless)
        return may_be_text and self.delimiter != "\t" and self._always_spaced


def detect(text: str, first_line: int, source: Source) -> Layout | None:
    """The layout of a file that starts with `text`, or None if that is blank."""
    options, path = source.options, source.path
    delimiters = options.delimiter or [d for d in _DELIMITERS if d in text] + [_NO_DELIMITER]
    quotings = (
        [options.quoting == "standard"] if options.quoting else [True, False][: 1 + ('"' in text)]
    )
    samples = (_Sample(text, d, quoted, source) for d in delimiters for quoted in quotings)
    sample = max(samples, key=_Sample.merit)
    if not sample.rows:
        return None
    first, *body = sample.rows[sample.titles() :]
    if first is not sample.rows[0]:
        title = sample.rows[0]
        lines = f"{first_line + title.start}"
        if (last := sample.rows[sample.titles() - 1].end - 1) > title.start:
            lines += f" to {first_line + last}"
        warn_once(
            f"{path}: skipped line {lines}, which starts {show(title.cells[0])}, as a title. "
            "To say where the table starts, pass --skip_rows."
        )
    if sample.header is None and source.expected.headerless:
        names = sample.headerless_names()
        if names is None:
            raise UsageError(
                f"{path}, line {first_line + first.start}: found {sample.width} columns, and "
                f"--column_names has {len(source.expected.headerless[0])}: {show(first.cells)}\n"
                "Give one name for each column, or pass the right --delimiter."
            )
        above = first.start if sample.titles() else 0
        return Layout(sample.delimiter, names, sample.width, above, has_header=False)

    header, used = [tidy(cell) for cell in first.cells], sample.used_width(body)
    while not header[-1] and len(header) > used:
        header.pop()
    names = tuple(name or f"unnamed_{index}" for index, name in enumerate(header, 1))
    check_names(names, path, NO_HEADER_HINT)
    width = sample.width if used <= len(names) <= sample.width else len(names)
    return Layout(sample.delimiter, names, width, first.end, has_header=True)

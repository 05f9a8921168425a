"""Finds the table in a text or a sheet: its delimiter, its header and the titles above it."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from estkit.errors import UsageError, warn_once
from estkit.formats.cells import show
from estkit.formats.chunk import NO_HEADER_HINT, Source, check_names, header_looks_like_data
from estkit.formats.names import fold, tidy

QUOTED_TEXT = r'[^"]*(?:""[^"]*)*'

# Commas turn up in text and in numbers, so any other delimiter that fits as well is likelier.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_SAMPLE_ROWS = 200
_MOST_TITLES = 50


class RawRow(NamedTuple):
    """One row, with the number of lines above it and the number down to its end."""

    start: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def records(text: str, delimiter: str, quoted: bool) -> Iterator[RawRow]:
    """Delimited text as rows with their lines, which Arrow does not report.

    A blank line has no cells. A quotation mark that is never closed takes the rest. The csv module
    would need its field size limit raised, for the whole process.
    """
    pad = "" if delimiter == " " else " *"
    field = re.compile(rf'{pad}(?:"({QUOTED_TEXT})"?)?([^{re.escape(delimiter)}\n]*)(\n|\Z)?')
    line = position = 0
    while position < len(text):
        end = text.find("\n", position) + 1 or len(text)
        row = text[position:end].removesuffix("\n")
        if quoted and '"' in row:
            cells, end = [], position
            while found := field.match(text, end):
                cells.append((found[1] or "").replace('""', '"') + found[2])
                end = found.end() + (found[3] is None)
                if found[3] is not None:
                    break
        else:
            cells = [cell.lstrip(" ") for cell in row.split(delimiter)] if row else []
        lines = text.count("\n", position, end - 1) + 1
        yield RawRow(line, line + lines, cells)
        line, position = line + lines, end


def single_spaced(text: str, quoted: bool) -> str:
    """A table that is aligned with spaces, with one between its fields and none around them."""
    kept = rf'((?<!\S)"{QUOTED_TEXT}")' if quoted and '"' in text else "((?!))"
    return re.sub(rf"(?m){kept}|^ +| +(?= |$)", r"\1", text)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where a table is, and how its rows divide.

    Attributes:
        width: The fields in a row: more than the names if rows end in spare delimiters.
        header_width: The fields in the header, those with no name too.
        aligned: Whether a run of spaces is one delimiter.
    """

    delimiter: str
    names: tuple[str, ...]
    width: int
    lines_above: int
    has_header: bool
    header_width: int = 0
    aligned: bool = False


class _Sample:
    """The first rows as one delimiter would split them."""

    def __init__(self, rows: Iterable[RawRow], delimiter: str, source: Source) -> None:
        self.delimiter = delimiter
        self.aligned = self.always_spaced = False
        self._source = source
        self._expected = {fold(name) for name in source.expected.names}
        rows = (row for row in rows if row.filled)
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

    def _has_names(self, row: RawRow) -> bool:
        named = [cell for cell in row.cells if fold(cell) in self._expected]
        if not self._source.expected.headerless or len(named) in (0, row.filled):
            return bool(named)
        # The row may be data that happens to equal a name, as "spam" does in a column "spam".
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

    def used_width(self, rows: list[RawRow]) -> int:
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

        def is_title(row: RawRow) -> bool:
            if self._source.expected.headerless:
                return len(row.cells) == 1 or (
                    not self.delimiter and row.filled == 1 < self.width - 1
                )
            short = row.filled == 1 or row.filled == 2 < self.width / 2
            return short and bool(row.cells[0].strip())

        count = sum(1 for _ in itertools.takewhile(is_title, self.rows))
        return count if count < min(len(self.rows), _MOST_TITLES) else 0

    def score(self) -> tuple[float, ...]:
        fits = self.headerless_names() is not None
        if self.delimiter == _NO_DELIMITER:
            # One column: it yields to a delimiter that splits nearly every row alike.
            return (self.header is not None, fits, 0.9 if fits else 0.3)
        split = self.width > 1 and (self.header is not None or not self._splits_prose())
        return (split and self.header is not None, split and fits, split * self.regularity)

    def _splits_prose(self) -> bool:
        """Whether the delimiter is always followed by a space, as punctuation in prose is."""
        return self.always_spaced and self.delimiter != "\t"


def of_text(text: str, first_line: int, source: Source) -> Layout | None:
    """The layout of a file that starts with `text`, or None if that is blank."""
    return _layout(max(_samples(text, source), key=_Sample.score), first_line, source)


def of_records(rows: Iterable[RawRow], source: Source) -> Layout | None:
    """The layout of a sheet that starts with `rows`, or None if they are blank."""
    return _layout(_Sample(rows, "", source), 1, source)


def warn_of_unnamed(source: Source, place: str) -> None:
    """Warns, once for a file, of a value beyond the named columns."""
    if not source.has_unnamed_values:
        source.has_unnamed_values = True
        warn_once(
            f"{source.name}, {place} has a value in a column with no name, which is left out. "
            "Name the column, or quote the value that has spilled into it."
        )


def _samples(text: str, source: Source) -> Iterator[_Sample]:
    """Each way of splitting the text. Of two that fit as well, the earlier is taken."""
    options = source.options
    quotings = [options.quoting == "standard"] if options.quoting else [True, False]
    delimiters = options.delimiter or [d for d in _DELIMITERS if d in text] + [_NO_DELIMITER]
    for quoted, delimiter in itertools.product(quotings[: 1 + ('"' in text)], delimiters):
        if delimiter == " " and (spaced := single_spaced(text, quoted)) != text:
            sample = _Sample(records(spaced, delimiter, quoted), delimiter, source)
            sample.aligned = True
            yield sample
        sample = _Sample(records(text, delimiter, quoted), delimiter, source)
        if any(len(names) == 1 for names in source.expected.headerless):
            sample.always_spaced = text.count(delimiter) == text.count(f"{delimiter} ")
        yield sample


def _layout(sample: _Sample, first_line: int, source: Source) -> Layout | None:
    path = source.name
    if not sample.rows:
        return None
    first, *body = sample.rows[sample.titles() :]
    if first is not sample.rows[0]:
        title = sample.rows[0]
        lines = f"{first_line + title.start}"
        if (last := sample.rows[sample.titles() - 1].end - 1) > title.start:
            lines += f" to {first_line + last}"
        start = show(next(filter(str.strip, title.cells)))
        warn_once(
            f"{path}: skipped line {lines}, which starts {start}, as a title. "
            "To say where the table starts, pass --skip_rows."
        )
    if sample.header is None and source.expected.headerless:
        given = sample.headerless_names()
        if given is None:
            raise UsageError(
                f"{path}, line {first_line + first.start}: found {sample.width} columns, and "
                f"--column_names has {len(source.expected.headerless[0])}: {show(first.cells)}\n"
                "Give one name for each column, or pass the right --delimiter."
            )
        above = first.start if sample.titles() else 0
        return Layout(sample.delimiter, given, sample.width, above, False, aligned=sample.aligned)

    header = [tidy(cell) for cell in first.cells]
    names = [name or f"unnamed_{index}" for index, name in enumerate(header, 1)]
    # Spreadsheets save columns with no name at the end, for the sake of a stray value or none.
    while not header[len(names) - 1] and names[-1] not in source.expected.names:
        if 10 * sum(bool("".join(r.cells[len(names) - 1 :][:1]).strip()) for r in body) > len(body):
            break
        names.pop()
    check_names(names, path, NO_HEADER_HINT)
    fits = sample.used_width(body) <= len(header) and len(names) <= sample.width
    width = sample.width if fits else len(names)
    return Layout(
        sample.delimiter, tuple(names), width, first.end, True, len(header), sample.aligned
    )

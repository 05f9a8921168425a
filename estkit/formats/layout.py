"""Finds the table in a text or a sheet: its delimiter, its header and the titles above it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from estkit.errors import UsageError, warn_once
from estkit.formats import header
from estkit.formats.cells import show
from estkit.formats.chunk import NO_HEADER_HINT, Source, check_names, header_looks_like_data
from estkit.formats.names import fold, tidy
from estkit.formats.shape import Shape, is_figure

QUOTED_TEXT = r'[^"]*(?:""[^"]*)*'

# Commas turn up in text and in numbers, so any other delimiter that fits as well is likelier.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_SAMPLE_ROWS = 200
_MOST_TITLES = 50
_QUOTED_NAMES = re.compile(r'"[^"\n]*"( "[^"\n]*")+\n')  # As R's write.table starts by default.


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
        columns: The position of each name's field. The other fields are spare.
        width: The fields in a row.
        heads: The rows of titles and of the header, in the named columns.
        header_width: The fields in the header, those with no name too.
        aligned: Whether a run of spaces is one delimiter.
    """

    delimiter: str
    names: tuple[str, ...]
    columns: Sequence[int]
    width: int
    lines_above: int
    shape: Shape
    heads: Sequence[Sequence[str]] = ()
    header_width: int = 0
    aligned: bool = False

    @property
    def has_header(self) -> bool:
        return self.header_width > 0

    @property
    def unit(self) -> str:
        """What the file numbers."""
        return "line" if self.delimiter else "row"


class _Sample:
    """The first rows as one delimiter would split them."""

    def __init__(self, rows: Iterable[RawRow], delimiter: str, source: Source) -> None:
        self.delimiter = delimiter
        self.unit = "line" if delimiter else "row"
        self.aligned = self.always_spaced = self.starts_quoted = False
        self._source = source
        self._expected = {fold(name) for name in source.expected.names}
        rows = (row for row in rows if row.filled)
        self.rows = list(itertools.islice(rows, _SAMPLE_ROWS))
        widths = collections.Counter(len(row.cells) for row in self.rows)
        self.width = max(widths, key=lambda width: (widths[width], width), default=1)
        self.regularity = widths[self.width] / max(len(self.rows), 1)
        self.header = self._named_header()

    @functools.cached_property
    def span(self) -> int:
        """The width, less the columns that are empty but for a stray value."""
        columns = itertools.zip_longest(*(row.cells for row in self.rows[:20]), fillvalue="")
        used = sum(sum(bool(cell.strip()) for cell in column) > 1 for column in columns)
        return min(used, self.width) if used > 1 else self.width

    def _named_header(self) -> int | None:
        """The row with the expected names, if the full rows above it could be part of a header."""
        full = 0
        for index, row in enumerate(self.rows[:_MOST_TITLES]):
            is_wide = 2 * row.filled >= self.width or (
                row.filled > 1 and 2 * row.filled >= self.span
            )
            if is_wide and self._has_names(row) and not (full and self._is_data(row)):
                return index
            full += row.filled >= max(self.width - 1, 2) and len(row.cells) >= self.width
            if full >= (1 if self._source.expected.headerless else header.MOST_ROWS):
                break
            if self.width == 1 or self._source.options.skip_rows is not None:
                break
        return None

    def _is_data(self, row: RawRow) -> bool:
        """Whether the expected names in a row are but values of their columns."""
        named = [(i, cell) for i, cell in enumerate(row.cells) if fold(cell) in self._expected]
        others = [other.cells for other in self.rows if other.cells != row.cells]
        recurs = all(any(cells[i : i + 1] == [cell] for cells in others) for i, cell in named)
        return recurs or (len(named) == 1 and sum(map(is_figure, row.cells)) in range(1, 3))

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
            short = row.filled == 1 or row.filled == 2 < self.span / 2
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
    sample = max(_samples(text, source), key=_Sample.score)
    sample.starts_quoted = text.startswith('"')
    return _layout(sample, first_line, source)


def of_records(rows: Iterable[RawRow], source: Source) -> Layout | None:
    """The layout of a sheet that starts with `rows`, or None if they are blank."""
    return _layout(_Sample(rows, "", source), 1, source)


def picked(cells: Sequence[str], columns: Iterable[int]) -> list[str]:
    """The cells at these positions, with "" for those that a short row lacks."""
    return [cells[index] if index < len(cells) else "" for index in columns]


def warn_of_unnamed(source: Source, place: str) -> None:
    """Warns, once for a file, of a value outside the named columns."""
    if not source.has_unnamed_values:
        source.has_unnamed_values = True
        warn_once(
            f"{source.name}, {place} has a value in a column with no name. Such columns are left "
            "out: name it, or quote the value that has spilled into it."
        )


def _samples(text: str, source: Source) -> Iterator[_Sample]:
    """Each way of splitting the text. Of two that fit as well, the earlier is taken."""
    options = source.options
    quotings = [options.quoting == "standard"] if options.quoting else [True, False]
    delimiters = options.delimiter or [d for d in _DELIMITERS if d in text] + [_NO_DELIMITER]
    if not (options.delimiter or source.expected.headerless) and _QUOTED_NAMES.match(text):
        delimiters = " "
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
    if not sample.rows:
        return None
    top = sample.titles()
    if sample.header is None and source.expected.headerless:
        _warn_of_titles(sample, top, first_line, source)
        return _headerless(sample, top, first_line, source)

    end, rows = top + 1, sample.rows
    if _has_row_names(sample, top):
        head, offset = [["", *rows[top].cells]], 1
        source.kinds["unnamed_1"] = "ignored", "row names"
    else:
        top, end = (top, end) if source.options.rows_as_is else _header_rows(sample, top, source)
        fields = range(max(len(row.cells) for row in rows[top:end]))
        head, offset = [picked(row.cells, fields) for row in rows[top:end]], 0
    body = rows[end:]
    _warn_of_titles(sample, top, first_line, source)
    if offset:
        warn_once(
            f"{source.name}: the header has one field fewer than the rows, so their first is taken "
            "for row names, and is not an input. If that is wrong, add the missing name."
        )
    if len(head) > 1:
        warn_once(
            f"{source.name}: read {sample.unit}s {first_line + rows[top].start} to "
            f"{first_line + rows[end - 1].start} as one header, with its groups or units. If the "
            "header is one row, pass --rows_as_is."
        )
    expected = source.expected.names
    fields = range(len(head[0]))
    written = [*map(tidy, head[0])]
    if len(head) > 1:
        written = header.names_of(head, {*map(fold, expected)}, _shape(body, fields))
    names = {index: name or f"unnamed_{index + 1}" for index, name in enumerate(written)}
    # Spreadsheets save columns with no name, for the sake of a margin, a stray value or none.
    for index in (index for index in fields if not written[index] and names[index] not in expected):
        filled = sum(bool(picked(row.cells, [index])[0].strip()) for row in body)
        if 10 * filled <= len(body) or filled == 1 < len(body):
            del names[index]
    check_names([*names.values()], source.name, NO_HEADER_HINT)
    least = max(names, default=0) + 1
    fits = sample.used_width(body) <= len(written) and least <= sample.width
    heads = [cells for row in rows[:end] if "".join(cells := picked(row.cells, names)).strip()]
    return Layout(
        sample.delimiter,
        tuple(names.values()),
        list(names),
        sample.width if fits else least,
        rows[end - 1].end,
        _shape(body, list(names)),
        heads,
        len(written),
        sample.aligned,
    )


def _shape(rows: Sequence[RawRow], columns: Sequence[int]) -> Shape:
    return Shape([picked(row.cells, columns) for row in rows[:50]])


def _header_rows(sample: _Sample, main: int, source: Source) -> tuple[int, int]:
    """The start and the end of the header that the row `main` is part of."""
    rows, fields, top, end = sample.rows, range(sample.width), main, main + 1
    while end - top < header.MOST_ROWS and end + 1 < len(rows):
        if header.has_numbers(rows[end].cells):
            break
        head = [picked(row.cells, fields) for row in rows[top:end]]
        row, known = picked(rows[end].cells, fields), [each.cells for each in rows[: end + 1]]
        below = _shape([each for each in rows[end + 1 :][:50] if each.cells not in known], fields)
        fits = len(rows[end].cells) == sample.width and rows[end].cells not in known[:-1]
        row = ["?" if cell.strip() in source.options.missing_values else cell for cell in row]
        if not (fits and header.continues(head, row, below)):
            break
        end += 1
    # A row above is a title, unless the names need it to tell the columns apart.
    while top and rows[top - 1].end == rows[top].start and end - top < header.MOST_ROWS:
        above, shape = rows[top - 1], _shape(rows[end:], fields)
        names = header.names_of([picked(r.cells, fields) for r in rows[top:end]], (), shape)
        is_title = above.filled == 1 and above.cells[0].strip()
        if is_title or len(above.cells) != sample.width or header.is_complete(names, shape):
            break
        top -= 1
    return top, end


def _has_row_names(sample: _Sample, top: int) -> bool:
    """R's write.table starts each row with its name, for which the header has no field."""
    first, *body = sample.rows[top:]
    body = [row for row in body if len(row.cells) == sample.width]
    if not len(first.cells) + 1 == sample.width == sample.used_width(body):
        return False
    names = [row.cells[0].strip() for row in body]
    is_counter = all(map(str.isdecimal, names)) and names == sorted(names, key=int)
    # Otherwise every row may have split at a comma in one of its values.
    is_safe = len(names) > 1 and (sample.delimiter != "," or (is_counter and int(names[0]) < 2))
    has_ids = re.search(r"(?i)(\b|_)id$", first.cells[0].strip())
    are_distinct = all(names) and len(set(names)) == len(names)
    return are_distinct and (sample.starts_quoted or (is_safe and not has_ids))


def _warn_of_titles(sample: _Sample, count: int, first_line: int, source: Source) -> None:
    if count:
        title = sample.rows[0]
        lines = f"{sample.unit} {first_line + title.start}"
        if (last := sample.rows[count - 1].end - 1) > title.start:
            lines = f"{sample.unit}s {first_line + title.start} to {first_line + last}"
        start = show(next(filter(str.strip, title.cells)))
        warn_once(
            f"{source.name}: skipped {lines}, which starts {start}, as a title. "
            "To say where the table starts, pass --skip_rows."
        )


def _headerless(sample: _Sample, top: int, first_line: int, source: Source) -> Layout:
    first, given = sample.rows[top], sample.headerless_names()
    if given is None:
        raise UsageError(
            f"{source.name}, line {first_line + first.start}: found {sample.width} columns, and "
            f"--column_names has {len(source.expected.headerless[0])}: {show(first.cells)}\n"
            "Give one name for each column, or pass the right --delimiter."
        )
    columns, above = range(len(given)), first.start if top else 0
    shape = _shape(sample.rows[top:], columns)
    return Layout(
        sample.delimiter, given, columns, sample.width, above, shape, aligned=sample.aligned
    )

"""CSV and TSV. Arrow parses one block at a time, so nothing is read ahead."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from estkit.errors import warn_once
from estkit.formats import body, cells, streams
from estkit.formats.chunk import Chunk, Source
from estkit.formats.layout import (
    Layout,
    RawRow,
    of_text,
    picked,
    records,
    single_spaced,
    warn_of_unnamed,
)
from estkit.formats.quoting import Quoting
from estkit.formats.rows import Rows

# Each column of a chunk has a fixed cost, so wide files are read in larger blocks.
_CHARACTERS_PER_COLUMN = 2**14
_MOST_CHARACTERS = 2**24
# Arrow loses rows that hold a NUL, so it is given one of Unicode's noncharacters in its place.
_NUL_STAND_IN = "\uffff"


def read(source: Source, blocks: streams.Blocks) -> Iterator[Chunk]:
    """The rows below the header, as columns of strings."""
    for line, text in blocks:
        if layout := of_text(text, line, source):
            break
    else:
        return
    first = (line + layout.lines_above, text.split("\n", layout.lines_above)[-1])
    size = min(layout.width * _CHARACTERS_PER_COLUMN, _MOST_CHARACTERS)
    joined = _joined(itertools.chain([first], blocks), size)
    source.delimiter = layout.delimiter
    yield from body.examples(source, layout, _rows(source, layout, joined))


def _rows(source: Source, layout: Layout, blocks: streams.Blocks) -> Iterator[Rows]:
    merged = False
    for line, text, quoted in Quoting(source, layout).whole_rows(blocks):
        text = single_spaced(text, quoted) if layout.aligned else text
        if text.strip("\n") and len(rows := _parse(source, layout, line, text, quoted)):
            if quoted and not (merged or source.options.quoting) and text.count("\n") > len(rows):
                merged = _warn_of_merged_lines(source, layout, rows)
            yield rows


def _joined(blocks: Iterable[tuple[int, str]], size: int) -> Iterator[tuple[int, str]]:
    line, text = 0, ""
    for first_line, block in blocks:
        line, text = line if text else first_line, text + block
        if len(text) >= size:
            yield line, text
            text = ""
    yield line, text


def _parse(source: Source, layout: Layout, line: int, text: str, quoted: bool) -> Rows:
    """The named columns of the rows that are not blank."""
    if (whole := _parse_with_arrow(layout, line, text, quoted)) is None:
        whole = _parse_ragged(source, layout, line, text, quoted)
    table, named = whole.table, set(layout.columns)
    spilled = ~_empty_rows([c for i, c in enumerate(table.columns) if i not in named], table)
    if spilled.any() and not source.has_unnamed_values:
        sound = [row for row in np.flatnonzero(spilled).tolist() if not whole.is_ragged(row)]
        for row in sound[:1]:
            warn_of_unnamed(source, f"line {whole.lines[row]}")
    columns = [table.column(index) for index in layout.columns]
    rows = Rows(pa.table(columns, layout.names), lambda: whole.lines, whole.ragged)

    if layout.width == 1 and _has_blank_line(text.rstrip("\n"), layout.delimiter, quoted):
        warn_once(f'{source.name}: skipped blank lines. To give an empty value, write "".')
    if not source.expected.has_empty_examples(layout.names):
        empty = np.flatnonzero(_empty_rows(columns, table)).tolist()
        if blank := [row for row in empty if not rows.is_ragged(row)]:
            warn_once(f"{source.name}: skipped blank rows, which have delimiters but no values.")
            return rows.without(blank)
    return rows


def _parse_with_arrow(layout: Layout, line: int, text: str, quoted: bool) -> Rows | None:
    """None if a row is ragged."""
    data = text.replace("\0", _NUL_STAND_IN).encode(errors="replace")
    keys = [str(index) for index in range(layout.width)]

    def on_wrong_width(row: pyarrow.csv.InvalidRow) -> str:
        return (
            "error" if row.text.replace(layout.delimiter, "").replace('""', "").strip() else "skip"
        )

    def lines() -> list[int]:
        found = records(text, layout.delimiter, quoted)
        return [line + row.start for row in found if len(row.cells) == layout.width]

    with contextlib.suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=on_wrong_width,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
            ),
        )
        if "\0" in text:
            columns = [pc.replace_substring(each, _NUL_STAND_IN, "\0") for each in table.columns]
            table = pa.table(columns, keys)
        if _empty_rows(table.columns[_most_fields(layout) :], table).all():
            return Rows(table, lines)
    return None


def _parse_ragged(source: Source, layout: Layout, line: int, text: str, quoted: bool) -> Rows:
    """Makes each row fit, since it may turn out to be a note."""
    count, fields = _most_fields(layout), range(layout.width)
    found = records(text, layout.delimiter, quoted)
    rows = [row for row in found if row.filled or len(row.cells) == layout.width]
    ragged = {
        line + row.start: functools.partial(_ragged, source, layout, line, row)
        for row in rows
        if len(row.cells) != layout.width or "".join(row.cells[count:]).strip(" \t")
    }
    columns = [*zip(*(picked(row.cells, fields) for row in rows), strict=True)] or [()] * len(
        fields
    )
    table = pa.table([pa.array(column, pa.string()) for column in columns], [*map(str, fields)])
    return Rows(table, lambda: [line + row.start for row in rows], ragged)


def _most_fields(layout: Layout) -> int:
    """Those of a row that may have values."""
    return min(max(len(layout.names), layout.header_width), layout.width)


def _ragged(source: Source, layout: Layout, line: int, row: RawRow) -> str:
    count, found = _most_fields(layout), f"{len(row.cells)} field{'s' * (len(row.cells) > 1)}"
    short = len(row.cells) < layout.width and not "".join(row.cells[count:]).strip()
    fix = (
        "It is too short: add the missing fields, which may be empty"
        if short
        else f"Put quotation marks around a value that contains {layout.delimiter!r}"
    )
    return (
        f"{source.name}, line {line + row.start} has {found}, where "
        f"{layout.width if short else count} were expected: "
        f"{cells.show(layout.delimiter.join(row.cells))}\n"
        f"{fix}, or remove the line. If the file is misread, see --delimiter and --skip_rows."
    )


def _warn_of_merged_lines(source: Source, layout: Layout, parsed: Rows) -> bool:
    """Warns if stray quotation marks seem to join rows into one field, and says if they do."""
    for name, column in zip(layout.names, parsed.table.columns, strict=True):
        values = column.combine_chunks()
        if not cells.may_contain(values, b"\n"):
            continue
        breaks = pc.count_substring_regex(values, r"\n+").to_numpy()
        delimiters = pc.count_substring(values, layout.delimiter).to_numpy()
        rows = (breaks > 0) & (delimiters == breaks * (layout.width - 1))
        if 2 * rows.sum() > (breaks > 0).sum():
            row = int(rows.argmax())
            warn_once(
                f"{source.name}, line {parsed.lines[row]}: quotation marks in column {name!r} "
                f"merge {breaks[row] + 1} lines that look like rows. If they are rows, pass "
                "--quoting none; if not, --quoting standard."
            )
            return True
    return False


def _has_blank_line(text: str, delimiter: str, quoted: bool) -> bool:
    return "\n\n" in f"\n{text}" and not all(row.cells for row in records(text, delimiter, quoted))


def _empty_rows(columns: list[pa.ChunkedArray], table: pa.Table) -> np.ndarray:
    empty = np.ones(len(table), bool)
    for column in columns:
        empty &= cells.mask(pc.equal(pc.ascii_trim_whitespace(column.combine_chunks()), ""))
        if not empty.any():
            break
    return empty

"""CSV and TSV. Arrow parses one block at a time, so nothing is read ahead."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from estkit.errors import UsageError, warn_once
from estkit.formats import cells, streams
from estkit.formats.chunk import Chunk, Source
from estkit.formats.layout import Layout, of_text, records, single_spaced, warn_of_unnamed
from estkit.formats.quoting import Quoting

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
    has_header: bool | None = layout.has_header
    source.delimiter, merged = layout.delimiter, False
    for line, text, quoted in Quoting(source, layout).whole_rows(joined):
        text = single_spaced(text, quoted) if layout.aligned else text
        if text.strip("\n") and len(chunk := _parse(source, layout, line, text, quoted)):
            if quoted and not (merged or source.options.quoting) and text.count("\n") > len(chunk):
                merged = _warn_of_merged_lines(chunk, layout)
            yield dataclasses.replace(chunk, has_header=has_header)
            has_header = None


def _joined(blocks: Iterable[tuple[int, str]], size: int) -> Iterator[tuple[int, str]]:
    line, text = 0, ""
    for first_line, block in blocks:
        line, text = line if text else first_line, text + block
        if len(text) >= size:
            yield line, text
            text = ""
    yield line, text


def _parse(source: Source, layout: Layout, line: int, text: str, quoted: bool) -> Chunk:
    data = text.replace("\0", _NUL_STAND_IN).encode(errors="replace")
    keys = [str(index) for index in range(layout.width)]
    rows = functools.partial(records, text, layout.delimiter, quoted)

    def ragged() -> UsageError:
        count = min(max(len(layout.names), layout.header_width), layout.width)
        odd = [
            row
            for row in rows()
            if len(row.cells) not in (0, layout.width) or "".join(row.cells[count:]).strip(" \t")
        ]
        row = next((row for row in odd if row.filled), odd[0])
        found = f"{len(row.cells)} field{'s' * (len(row.cells) > 1)}"
        short = len(row.cells) < layout.width and not "".join(row.cells[count:]).strip()
        fix = (
            "It is too short: add the missing fields, which may be empty"
            if short
            else f"Put quotation marks around a value that contains {layout.delimiter!r}"
        )
        return UsageError(
            f"{source.name}, line {line + row.start} has {found}, where "
            f"{layout.width if short else count} were expected: "
            f"{cells.show(layout.delimiter.join(row.cells))}\n"
            f"{fix}, or remove the line. If the file is misread, see --delimiter and --skip_rows."
        )

    def on_wrong_width(row: pyarrow.csv.InvalidRow) -> str:
        return (
            "error" if row.text.replace(layout.delimiter, "").replace('""', "").strip() else "skip"
        )

    try:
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
    except pa.ArrowInvalid:
        raise ragged() from None
    if not _empty_rows(table.columns[max(len(layout.names), layout.header_width) :], table).all():
        raise ragged()

    def place(row: int) -> str:
        parsed = (each for each in rows() if len(each.cells) == layout.width)
        return f"line {line + next(itertools.islice(parsed, row, None)).start}"

    spilled = ~_empty_rows(table.columns[len(layout.names) :], table)
    if spilled.any() and not source.has_unnamed_values:
        warn_of_unnamed(source, place(int(spilled.argmax())))
    columns = table.columns[: len(layout.names)]
    if "\0" in text:
        columns = [pc.replace_substring(column, _NUL_STAND_IN, "\0") for column in columns]
    chunk = Chunk(source, pa.table(columns, layout.names), place)

    if layout.width == 1 and _has_blank_line(text.rstrip("\n"), layout.delimiter, quoted):
        warn_once(f'{source.name}: skipped blank lines. To give an empty value, write "".')
    if not source.expected.has_empty_examples(layout.names):
        empty = _empty_rows(columns, table)
        if empty.any():
            warn_once(f"{source.name}: skipped blank rows, which have delimiters but no values.")
            return chunk.only(~empty)
    return chunk


def _warn_of_merged_lines(chunk: Chunk, layout: Layout) -> bool:
    """Warns if stray quotation marks seem to join rows into one field, and says if they do."""
    for name, column in zip(layout.names, chunk.table.columns, strict=True):
        values = column.combine_chunks()
        if not cells.may_contain(values, b"\n"):
            continue
        breaks = pc.count_substring_regex(values, r"\n+").to_numpy()
        delimiters = pc.count_substring(values, layout.delimiter).to_numpy()
        rows = (breaks > 0) & (delimiters == breaks * (layout.width - 1))
        if 2 * rows.sum() > (breaks > 0).sum():
            row = int(rows.argmax())
            warn_once(
                f"{chunk.source.name}, {chunk.place(row)}: quotation marks in column {name!r} "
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

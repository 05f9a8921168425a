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

from estkit.data.formats import streams
from estkit.data.formats.chunk import Chunk, Source
from estkit.data.formats.layout import Layout, detect, records
from estkit.data.formats.quoting import Quoting
from estkit.data.names import match
from estkit.data.notices import warn_once
from estkit.data.values import cells
from estkit.errors import UsageError

# Each column of a chunk has a fixed cost, so wide files are read in larger blocks.
_CHARACTERS_PER_COLUMN = 2**14
_MOST_CHARACTERS = 2**24


def read(source: Source) -> Iterator[Chunk]:
    options = source.options
    blocks = streams.line_blocks(source.path, options.encoding, options.skip_rows or 0)
    for line, text in blocks:
        if layout := detect(text, line, source):
            break
    else:
        return
    first = (line + layout.lines_above, text.split("\n", layout.lines_above)[-1])
    size = min(layout.width * _CHARACTERS_PER_COLUMN, _MOST_CHARACTERS)
    joined = _joined(itertools.chain([first], blocks), size)
    has_header: bool | None = layout.has_header
    for line, text, quoted in Quoting(source, layout).whole_rows(joined):
        if text.strip("\n") and len(chunk := _parse(source, layout, line, text, quoted)):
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
    data = text.encode(errors="replace")
    keys = [str(index) for index in range(layout.width)]
    rows = functools.partial(records, text, layout.delimiter, quoted)

    def ragged() -> UsageError:
        count = len(layout.names)
        odd = [
            row
            for row in rows()
            if len(row.cells) not in (0, layout.width) or "".join(row.cells[count:]).strip(" \t")
        ]
        row = next((row for row in odd if row.filled), odd[0])
        found = f"{len(row.cells)} field{'s' * (len(row.cells) > 1)}"
        fix = (
            f"Put quotation marks around a value that contains {layout.delimiter!r}"
            if len(row.cells) > count
            else "Add the missing fields, which may be empty"
        )
        return UsageError(
            f"{source.path}, line {line + row.start} has {found}, where "
            f"{layout.width if len(row.cells) == count else count} were expected: "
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
    if not _empty_rows(table.columns[len(layout.names) :], len(table)).all():
        raise ragged()
    table = table.select(keys[: len(layout.names)]).rename_columns(layout.names)

    if layout.width == 1 and _has_blank_line(text.rstrip("\n"), layout.delimiter, quoted):
        warn_once(f'{source.path}: skipped blank lines. To give an empty value, write "".')
    kept = np.arange(len(table))
    label = source.expected.absent_label
    if label is None or match([label], layout.names):
        empty = _empty_rows(table.columns, len(table))
        if empty.any():
            warn_once(f"{source.path}: skipped blank rows, which have delimiters but no values.")
            table, kept = table.filter(~empty), kept[~empty]

    def place(row: int) -> str:
        parsed = (each for each in rows() if len(each.cells) == layout.width)
        return f"line {line + next(itertools.islice(parsed, kept[row], None)).start}"

    return Chunk(source, table, place)


def _has_blank_line(text: str, delimiter: str, quoted: bool) -> bool:
    return "\n\n" in f"\n{text}" and not all(row.cells for row in records(text, delimiter, quoted))


def _empty_rows(columns: list[pa.ChunkedArray], rows: int) -> np.ndarray:
    empty = np.ones(rows, bool)
    for column in columns:
        empty &= cells.mask(pc.equal(pc.ascii_trim_whitespace(column.combine_chunks()), ""))
        if not empty.any():
            break
    return empty

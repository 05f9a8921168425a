"""Tells each file's format by its content, and hands it to that reader."""

from __future__ import annotations

import dataclasses
import hashlib
import importlib
import itertools
import os
import re
from collections.abc import Iterator

import pyarrow as pa

from estkit.errors import UsageError, printable, warn_once
from estkit.formats import conll, delimited, fasttext, frames, json_array, json_lines, streams
from estkit.formats.chunk import Chunk, Expected, Source
from estkit.formats.folders import expand, partitions
from estkit.formats.names import fold, match
from estkit.formats.options import ReadOptions
from estkit.formats.sources import Data, name_of
from estkit.formats.totals import warn_of_summaries

# Their modules are imported on demand, because TFRecord's starts TensorFlow.
_BINARY_FORMATS = {
    rb"PAR1[\x00-\x08\x15-\x1f]": "parquet",
    # A record starts with its length in eight bytes, a checksum and the tag of a first field.
    rb".{4}\0{4}(?!\0{4}).{4}[\x0a\x12]|\0{8}\x29\x03\x98\x07": "tfrecord",
    rb"PK\x03\x04.*(\[Content_Types\]|xl/|_rels/|docProps/|opendocument)": "workbook",
    rb"\xd0\xcf\x11\xe0": "workbook",
}
_UNPACK = "Unpack it, or compress it with gzip."
_OTHER_FORMATS = {
    rb"PK\x03\x04": f"a zip archive. {_UNPACK}",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": f"a non-gzip archive. {_UNPACK}",
    rb".{257}ustar[\x00 ]": "a tar archive. Unpack it.",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    rb"ARROW1|SQLite format 3|\x93NUMPY|\x89HDF|%PDF-|\x89PNG|\xff\xd8\xff|\x80[\x02-\x05]": (
        "in a binary format that is not read. Use CSV, JSON Lines, Parquet or a workbook."
    ),
}
_OTHER_TEXT_FORMATS = {
    r"(?i)\s*(<(!doctype|html|\?xml|head|meta|style|table)\b|MIME-Version:.*\nX-Document)": (
        "an HTML or XML page, whatever its name. If it shows a table, open it in Excel or "
        "LibreOffice, and save it as .xlsx or CSV. If not, the download has failed."
    ),
    r"(?i)([ \t]*(%.*)?\n)*[ \t]*@relation\s": (
        "in Weka's ARFF format, which is not read. Convert it to CSV: "
        "pandas.DataFrame(scipy.io.arff.loadarff(path)[0]), or Weka's CSVSaver."
    ),
    r"(#.*\n)*([-+\d.,eE]+( qid:\d+)?( +\d+:[-+\d.eE]+)+ *(#.*)?\n){2}": (
        "in the LIBSVM (SVMlight) format, which is not read. Load it with "
        "sklearn.datasets.load_svmlight_file, and save it as CSV or Parquet."
    ),
}


def read_chunks(data: Data, options: ReadOptions, expected: Expected) -> Iterator[Chunk]:
    """Every row of every file, in order. There is at least one, or this raises."""
    parts: list[Data] = [*expand(data)] if isinstance(data, str | os.PathLike) else [data]
    found = False
    for part in parts:
        rows, values = 0, partitions(part) if isinstance(part, str) else {}
        if len(parts) == 1:  # They are constant, and of use only to a model that takes them.
            values = {name: values[name] for name in match(values, expected.names)}
        for chunk in _read(Source(part, options, expected)):
            if not (rows or options.rows_as_is):
                warn_of_summaries(chunk, slice(1))
            rows += len(chunk)
            found = True
            yield _with_columns(chunk, values) if values else chunk
        if rows and not options.rows_as_is:
            warn_of_summaries(chunk, slice(-3, None))
        if not rows and len(parts) > 1:
            warn_once(f"{part} is empty: it has no rows of data.")
    if not found:
        raise UsageError(
            f"{printable(name_of(data))} is empty: it has no rows of data. Check how it was made."
        )


def _with_columns(chunk: Chunk, values: dict[str, str | None]) -> Chunk:
    """With a column for each value, unless it has one of that name."""
    table, own = chunk.table, match(values, chunk.names)
    for name in (name for name in values if name not in own):
        column = pa.repeat(pa.scalar(values[name], pa.string()), len(chunk))
        table = table.append_column(name, column)
    return dataclasses.replace(chunk, table=table)


def digest(data: Data) -> str:
    """The SHA-256 of the files' bytes, one file after another, or of a frame's content.

    That of a folder also covers the partitions inside it.
    """
    total = hashlib.sha256()
    if isinstance(data, str | os.PathLike):
        folder = os.path.expanduser(data)
        for path in expand(data):
            if os.path.isdir(folder):
                total.update(os.fsencode(os.path.relpath(os.path.dirname(path), folder)))
            with streams.open_bytes(path, unpack=False) as file:
                while block := file.read(streams.BLOCK_BYTES):
                    total.update(block)
    else:
        for block in frames.content(data):
            total.update(block)
    return total.hexdigest()


def _read(source: Source) -> Iterator[Chunk]:
    if not isinstance(source.data, str):
        return frames.read(source)
    with streams.open_bytes(source.data) as file:
        head = file.read(4096)
    for signature, module in _BINARY_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            return importlib.import_module(f"estkit.formats.{module}").read(source)
    for signature, explanation in _OTHER_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise UsageError(f"{source.name} is {explanation}")
    return json_array.read(source) if json_array.recognises(source, head) else _read_text(source)


def _read_text(source: Source) -> Iterator[Chunk]:
    options = source.options
    blocks = streams.line_blocks(
        source.path, options.encoding, options.skip_rows or 0, options.last_row
    )
    line, text = next(blocks, (1, ""))
    blocks = itertools.chain([(line, text)], blocks)
    head = text[:4096].replace(options.delimiter or " ", "")
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", head)) > max(len(head) / 10, 2):
        raise UsageError(
            f"{source.name} is not text, nor in a binary format that is read; it may be damaged. "
            "If it is text, pass its --encoding."
        )
    for signature, explanation in _OTHER_TEXT_FORMATS.items():
        if re.match(signature, text) and not options.delimiter:
            raise UsageError(f"{source.name} is {explanation}")
    if source.is_named("jsonl?|ndjson") or re.match(r'\s*\{\s*["}]', text):
        return json_lines.read(source, blocks)
    readers = {"conll": conll.read, "fasttext": fasttext.read}
    return readers.get(_text_format(source, text) or "", delimited.read)(source, blocks)


def _text_format(source: Source, text: str) -> str | None:
    """The name of a format other than delimited text, if it is in one."""
    expected = source.expected
    if expected.text_format == "delimited":
        return None
    if fasttext.recognises(source, text):
        return "fasttext"
    if conll.recognises(source, text):
        return "conll"
    # Without their labels these formats are bare words and lines, which only the schema can tell.
    first = re.split(r'[,;|\t"]', text.lstrip().partition("\n")[0])
    has_header = not set(map(fold, expected.names)).isdisjoint(map(fold, first))
    is_table = has_header or source.options.column_names or source.is_named("csv|tsv")
    return None if is_table else expected.text_format

"""Finds the files of a pattern, and tells their formats by their first bytes."""

from __future__ import annotations

import glob
import importlib
import os
import re
from collections.abc import Iterator

from estkit.data.formats import streams
from estkit.data.formats.chunk import Chunk, Expected, Source
from estkit.data.notices import warn_once
from estkit.data.options import ReadOptions
from estkit.errors import UsageError
from estkit.files import PathLike

_UNPACK = "Unpack it, or compress it with gzip."
_OTHER_FORMATS = {
    rb"PK\x03\x04.*(\[Content_Types\]|xl/|_rels/|docProps/|opendocument)|\xd0\xcf\x11\xe0": (
        "an Excel or other office workbook. Save the sheet as CSV."
    ),
    rb"PK\x03\x04": f"a zip archive. {_UNPACK}",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": f"a non-gzip archive. {_UNPACK}",
    rb".{257}ustar[\x00 ]": "a tar archive. Unpack it.",
    rb"(?i)\s*<(!doctype|html|\?xml)": "an HTML or XML page, not data. Export it again.",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    rb"ARROW1|SQLite format 3|\x93NUMPY|\x89HDF|%PDF-|\x89PNG|\xff\xd8\xff|\x80[\x02-\x05]": (
        "in a binary format that is not read. Use CSV, TSV, JSON Lines, Parquet or TFRecord."
    ),
}


def read_chunks(pattern: PathLike, options: ReadOptions, expected: Expected) -> Iterator[Chunk]:
    """Every row of every file, in order. There is at least one, or this raises."""
    paths = expand(pattern)
    found = False
    for path in paths:
        # Imported on demand, because TFRecord's reader starts TensorFlow.
        reader = importlib.import_module(f"estkit.data.formats.{_format(path, options)}")
        rows = 0
        for chunk in reader.read(Source(path, options, expected)):
            rows += len(chunk)
            found = True
            yield chunk
        if not rows and len(paths) > 1:
            warn_once(f"{path} is empty: it has no rows of data.")
    if not found:
        raise UsageError(f"{pattern} is empty: it has no rows of data. Check how it was written.")


def expand(pattern: PathLike) -> list[str]:
    """The files of a path or a glob, in the order in which they are read."""
    pattern = os.path.expanduser(pattern)
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.csv")
        raise UsageError(f"{pattern} is a directory. Name a file, or quote a glob: '{example}'.")
    if os.path.exists(pattern):
        raise UsageError(f"{pattern} is not a file that can be read twice. Save the data first.")
    paths = sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not paths:
        raise UsageError(f"No file is named or matches {pattern}. Check the path.")
    return paths


def _format(path: str, options: ReadOptions) -> str:
    with streams.open_bytes(path) as file:
        head = file.read(4096)
    if re.match(rb"PAR1[\x00-\x08\x15-\x1f]", head):
        return "parquet"
    # A record starts with its length in eight bytes, a checksum and the tag of a first field.
    if re.match(rb"(?s).{4}\0{4}(?!\0{4}).{4}[\x0a\x12]|\0{8}\x29\x03\x98\x07", head):
        return "tfrecord"
    for signature, explanation in _OTHER_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise UsageError(f"{path} is {explanation}")
    text = head.decode(options.encoding or streams.evident_encoding(head) or "utf-8", "ignore")
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", text.replace(options.delimiter or " ", ""))) > max(
        len(text) / 20, 2
    ):
        raise UsageError(
            f"{path} is not text, Parquet or a TFRecord file of examples; it may be damaged. "
            "If it is text, pass its --encoding."
        )
    text = text.lstrip("\ufeff").split("\n", options.skip_rows or 0)[-1]
    if re.match(r'\s*\[\s*\{\s*"', text) and not options.delimiter:
        raise UsageError(
            f"{path} is one JSON array. Write one object a line (JSON Lines), "
            "as `jq -c '.[]'` or pandas' to_json(orient='records', lines=True) does."
        )
    named_json = re.search(r"(?i)\.(jsonl?|ndjson)(\.gz)?$", path)
    return "json_lines" if named_json or re.match(r'\s*\{\s*["}]', text) else "delimited"

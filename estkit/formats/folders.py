"""Finds the files of a path, a glob or a folder, and the columns that their folders stand for."""

from __future__ import annotations

import glob
import os
import urllib.parse
from pathlib import Path

from estkit.errors import UsageError, listing, printable, warn_once
from estkit.formats import streams
from estkit.formats.files import PathLike
from estkit.formats.names import tidy

# Such a table keeps the files of its earlier versions, and only its log tells which are current.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def expand(pattern: PathLike) -> list[str]:
    """The files of a path, a glob or a folder of Parquet, in the order in which they are read."""
    pattern = os.path.expanduser(pattern)
    shown = printable(pattern)
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(pattern):
        return _parquet_files(pattern)
    if os.path.exists(pattern):
        raise UsageError(f"{shown} is not a file that can be read twice. Save the data first.")
    paths = sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not paths:
        raise UsageError(f"No file is named or matches {shown}. Check the path.")
    return paths


def partitions(path: str) -> dict[str, str | None]:
    """The values that a file's folders give to all its rows, as Hive, Spark and pandas write them.

    >>> partitions("/sales/year=2024/city=New%20York/part-0.parquet")
    {'year': '2024', 'city': 'New York'}
    """
    pairs = (folder.partition("=") for folder in Path(os.path.abspath(path)).parent.parts)
    return {
        tidy(urllib.parse.unquote(name)): None if text == _NO_VALUE else urllib.parse.unquote(text)
        for name, equals, text in pairs
        if name and equals
    }


def _parquet_files(folder: str) -> list[str]:
    shown = printable(folder)
    for log, kind in _TABLE_LOGS.items():
        if glob.glob(log, root_dir=folder):
            raise UsageError(
                f"{shown} is a table of {kind}, whose files may hold deleted rows. Load it with "
                "Polars or Spark, and pass the frame or save it as plain Parquet."
            )
    # Writers keep their own records and unfinished parts under names that start with _ or a dot.
    inside = (
        path
        for path in glob.glob("**", root_dir=folder, recursive=True)
        if not any(part[0] == "_" and "=" not in part for part in Path(path).parts)
    )
    paths = sorted(filter(os.path.isfile, (os.path.join(folder, path) for path in inside)))
    is_parquet = {path: _is_parquet(path) for path in paths}
    others = [os.path.relpath(path, folder) for path in paths if not is_parquet[path]]
    if len(others) == len(paths):
        like = Path(others[0] if others else "part.csv")
        example = os.path.join(shown, *"*" * len(like.parent.parts), f"*{printable(like.suffix)}")
        raise UsageError(
            f"{shown} is a directory with no Parquet files. Name a file, or quote a glob: "
            f"'{example}'."
        )
    if others:
        warn_once(f"{shown}: reading only the Parquet files, and not {listing(others)}.")
    return [path for path in paths if is_parquet[path]]


def _is_parquet(path: str) -> bool:
    with streams.open_bytes(path) as file:
        return path.endswith(".parquet") or file.read(4) == b"PAR1"

"""The files that `predict` writes, by their extensions."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from estkit import pipeline
from estkit.cli import output
from estkit.errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

# What a spreadsheet would take for the start of a formula, even after spaces.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write(path: str | None, **arguments: Any) -> None:
    """Writes the predictions for the `arguments` of `pipeline.predict`; by default JSON Lines."""
    extension = Path(path or "").suffix.lower()
    if extension == ".xlsx":
        raise UsageError(
            f"--output {path}: predictions are not written as a workbook. "
            "Name a .csv file, which a spreadsheet opens, or a .parquet or .jsonl file."
        )
    if path and extension == ".parquet":
        _write_parquet(path, pipeline.predict_batches(**arguments))
    elif path and extension == ".csv":
        _write_csv(path, pipeline.predict_batches(**arguments))
    else:
        with output.opened(path) as file:
            for row in pipeline.predict(**arguments):
                output.write(row, file)


def _write_parquet(path: str, batches: Iterator[pa.RecordBatch]) -> None:
    from pyarrow import parquet  # `--help` need not wait for it.

    with output.writing(path) as target, target.open("wb") as file:
        first = next(batches)
        with parquet.ParquetWriter(file, first.schema) as writer:
            writer.write(first)
            for batch in batches:
                writer.write(batch)


def _write_csv(path: str, batches: Iterable[pa.RecordBatch]) -> None:
    with output.writing(path) as target, target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for index, batch in enumerate(batches):
            if index == 0:
                writer.writerow(map(_cell, batch.schema.names))
            writer.writerows(zip(*(map(_cell, c.to_pylist()) for c in batch.columns), strict=True))


def _cell(value: object) -> object:
    """A list is JSON, which estkit reads back. An apostrophe marks text that must stay text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value

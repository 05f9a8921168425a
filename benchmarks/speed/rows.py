"""The rows of the table: each makes its batches, and names the jobs that train on them."""

from __future__ import annotations

import dataclasses
import functools
import gzip
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.speed import text_rows
from benchmarks.speed.jobs import Job, save_batches
from benchmarks.speed.race import Row
from benchmarks.tasks import ADULT_COLUMNS

# Batch, steps, input width and units; and the steps in a block.
_SHAPES = {
    "small": ((32, 30, 32, 64), 50),
    "medium": ((64, 100, 64, 128), 5),
    "large": ((128, 50, 128, 256), 2),
}


def recurrent(cell: str, size: str, data: Path, scratch: Path) -> Row:
    (batch, steps, width, units), block = _SHAPES[size]
    random = np.random.default_rng(0)
    batches = [
        {
            "x": random.standard_normal([batch, steps, width], np.float32),
            "label": random.integers(2, size=batch),
        }
        for _ in range(3)
    ]
    options = {"cell": cell, "width": width, "units": units}
    path = save_batches(scratch / "batches", batches)
    ours = Job("estkit", "estkit", "recurrent", options, path, max(block, 3), block)
    peer = functools.partial(dataclasses.replace, ours)
    jobs = [
        ours,
        peer(label="estkit with compile", options=options | {"compile": True}),
        peer(label="stock", system="stock"),
        peer(label="Keras", system="keras"),
        peer(label="PyTorch", system="torch"),
    ]
    return Row(f"{cell.upper()} step: {batch}, {steps}, {width}, {units}", jobs)


def table(sequence: bool, data: Path, scratch: Path) -> Row:
    random, shape = np.random.default_rng(0), (32, 32) if sequence else (128, 8)
    block = 60 if sequence else 200

    def job(label: str, rows: int, **params: None) -> Job:
        batches = [
            {"ids": random.integers(rows, size=shape), "label": random.integers(2, size=shape[0])}
            for _ in range(50)
        ]
        path = save_batches(scratch / label, batches)
        options = {"rows": rows, "sequence": sequence, **params}
        return Job(label, "estkit", "table", options, path, len(batches), block)

    ours = job("estkit", 10**6)
    jobs = [
        ours,
        job("estkit with 10,000 rows", 10**4),
        job("estkit without averaging", 10**6, average_decay=None),
        dataclasses.replace(ours, label="stock", system="stock", warm_up=2, block=3),
    ]
    return Row(f"{'RNN' if sequence else 'DNN'} step with a 1,000,000 x 32 table", jobs)


def adult(data: Path, scratch: Path) -> Row:
    lines = gzip.decompress((data / "adult/adult.data.gz").read_bytes()).strip().splitlines()
    cells = np.array([line.split(b", ") for line in lines])
    columns = dict(zip(ADULT_COLUMNS.split(","), cells.T, strict=True))
    labels = (columns.pop("income") == b">50K").astype(np.int64)
    numbers = [key for key, values in columns.items() if values[0].isdigit()]
    vocabularies = {
        key: np.unique(values).astype(str).tolist()
        for key, values in columns.items()
        if key not in numbers
    }
    for key in numbers:
        values = columns[key].astype(np.float32)
        columns[key] = (values - values.mean()) / values.std()
    batches = [
        {key: values[start : start + 128] for key, values in (columns | {"label": labels}).items()}
        for start in range(0, len(labels), 128)
    ]
    systems = {"estkit": "estkit", "estkit with training.fit": "launcher", "stock": "stock"}
    options = {"numbers": numbers, "vocabularies": vocabularies}
    path = save_batches(scratch / "batches", batches)
    jobs = [
        Job(label, system, "adult", options, path, len(batches), 2 * len(batches))
        for label, system in systems.items()
    ]
    compiled = options | {"compile": True}
    jobs.insert(1, dataclasses.replace(jobs[0], label="estkit with compile", options=compiled))
    return Row("DNN step on Adult, batch 128", jobs)


ROWS: dict[str, Callable[[Path, Path], Row]] = {
    **{
        f"{cell}_{size}": functools.partial(recurrent, cell, size)
        for cell in ("lstm", "gru")
        for size in _SHAPES
    },
    "sms": text_rows.sms,
    "ud": text_rows.ud,
    "table_dnn": functools.partial(table, False),
    "table_rnn": functools.partial(table, True),
    "adult": adult,
}

"""Holds out validation rows from a stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from estkit.data import Schema, Task

_ONE_ROW_IN = 10
_ENOUGH_VALIDATION_ROWS = 20_000


def mark_validation(
    batches: Iterable[pa.RecordBatch], schema: Schema, seed: int
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yields each batch with a mask of its validation rows.

    Of every ten rows of a class, one is picked at random, so each class keeps its share however
    the file is sorted. A class's first row always trains. Large files give up a smaller share.
    """
    label = schema.label
    assert label is not None
    by_class = label.task in (Task.BINARY, Task.MULTICLASS)
    period = max(_ONE_ROW_IN, schema.rows // _ENOUGH_VALIDATION_ROWS)
    seen = np.zeros(len(label.classes) if by_class else 1, np.int64)
    for batch in batches:
        classes = batch[label.name].to_numpy() if by_class else np.zeros(len(batch), np.int64)
        order = np.argsort(classes, kind="stable")
        rank = np.empty(len(batch), np.int64)
        rank[order] = np.arange(len(batch)) - np.searchsorted(classes[order], classes[order])
        rank += seen[classes]
        seen += np.bincount(classes, minlength=len(seen))
        block, place = np.divmod(rank, period)
        chosen = _scramble(seed, classes, block) % np.uint64(period)
        yield batch, (place == chosen) & (rank > 0)


def _scramble(seed: int, *keys: np.ndarray) -> np.ndarray:
    """Random bits that depend on the keys alone, and not on how rows were batched."""
    bits = np.full(len(keys[0]), seed, np.uint64)
    for key in (*keys, *keys):
        bits = (bits + key.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits

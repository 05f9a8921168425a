"""Holds out validation rows from a stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

_ONE_ROW_IN = 10
_ENOUGH_VALIDATION_ROWS = 20_000


def mark_validation(
    batches: Iterable[pa.RecordBatch],
    strata: Callable[[pa.RecordBatch], np.ndarray],
    rows: int,
    seed: int,
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yields each batch with a mask of its validation rows. `rows` counts all the batches'.

    Of every ten rows of a stratum, such as a class, one is picked at random, so each keeps its
    share however the file is sorted. Its first row always trains. Large files give up less.
    """
    period = max(_ONE_ROW_IN, rows // _ENOUGH_VALIDATION_ROWS)
    seen = np.zeros(0, np.int64)
    for batch in batches:
        groups = strata(batch)
        counts = np.bincount(groups, minlength=len(seen))
        seen = np.pad(seen, (0, len(counts) - len(seen)))
        order = np.argsort(groups, kind="stable")
        rank = np.empty(len(batch), np.int64)
        rank[order] = np.arange(len(batch)) - np.searchsorted(groups[order], groups[order])
        rank += seen[groups]
        seen += counts
        block, place = np.divmod(rank, period)
        chosen = _scramble(seed, groups, block) % np.uint64(period)
        yield batch, (place == chosen) & (rank > 0)


def _scramble(seed: int, *keys: np.ndarray) -> np.ndarray:
    """Random bits that depend on the keys alone, and not on how rows were batched."""
    bits = np.full(len(keys[0]), seed, np.uint64)
    for key in (*keys, *keys):
        bits = (bits + key.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits

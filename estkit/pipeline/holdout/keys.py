"""64-bit keys that are equal where values are equal.

Those of strings differ between processes, so nothing may depend on their order or be stored.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import Schema

_MISSING = np.uint64(0x7FF8_0000_0000_0001)  # No number has these bits.


def hashed(seed: int, *keys: np.ndarray) -> np.ndarray:
    """Random bits for each row, which depend on the seed and on its keys alone."""
    bits = np.full(len(keys[0]), seed, np.uint64)
    for key in (*keys, *keys):
        bits = (bits + key.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits


def of_values(values: pa.Array) -> np.ndarray:
    """For numbers, strings, or lists of either."""
    if pa.types.is_nested(values.type):
        rows = pc.list_parent_indices(values).to_numpy()
        offsets = np.arange(len(rows)) - np.searchsorted(rows, rows)
        sums = np.zeros(len(values), np.uint64)
        np.add.at(sums, rows, hashed(0, of_values(values.flatten()), offsets))
        return sums
    if pa.types.is_string(values.type):
        encoded = values.dictionary_encode(null_encoding="encode")
        hashes = np.fromiter(map(hash, encoded.dictionary.to_pylist()), np.int64)
        return hashes.view(np.uint64)[encoded.indices.to_numpy()]
    numbers = values.to_numpy(zero_copy_only=False).astype(np.float64) + 0.0  # -0.0 becomes 0.0
    return np.where(np.isnan(numbers), _MISSING, numbers.view(np.uint64))


def of_inputs(batches: Iterable[pa.RecordBatch], schema: Schema) -> np.ndarray:
    """For all that the model sees of each row."""
    names, found = [column.name for column in schema.features], []
    for batch in batches:
        keys = np.zeros(len(batch), np.uint64)
        for name in names:
            keys = hashed(0, keys, of_values(batch[name]))
        found.append(keys)
    return np.concatenate(found)


def numbered(keys: np.ndarray) -> np.ndarray:
    """Numbers from 0 in place of the keys, in the order in which they first appear."""
    return pa.array(keys).dictionary_encode().indices.to_numpy()


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers the sets of rows that a chain of equal values, in either numbering, links."""
    leaders = np.arange(len(first))
    while True:
        before = leaders
        for numbers in (first, second):
            lowest = np.full(numbers.max() + 1, len(leaders))
            np.minimum.at(lowest, numbers, leaders)
            # Moving a row's leader too, and not the row alone, keeps long chains quick.
            leaders, old = lowest[numbers], leaders
            np.minimum.at(leaders, old, leaders.copy())
        while not np.array_equal(leaders, further := leaders[leaders]):
            leaders = further
        if np.array_equal(leaders, before):
            return numbered(leaders)

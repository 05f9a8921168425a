"""Encoded rows on disk, in shards that each fit in memory."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Sequence
from typing import Any, final

import numpy as np

from estkit.errors import UsageError
from estkit.pipeline.encoding.raw import Arrays, Ragged, row_splits

_BUFFER_BYTES = 16 << 20


@final
class Spool:
    """Deals rows to shards at random, which shuffles even a file that is sorted by label.

    The file behind it has no name, so nothing is left over when the process is killed.
    `aligned_keys` name the sequences that a batch pads to one common length.
    """

    def __init__(self, shards: int, seed: int = 0, aligned_keys: Sequence[str] = ()) -> None:
        self.aligned_keys = list(aligned_keys)
        self.shard_rows = np.zeros(shards, np.int64)
        self.template: Arrays = {}  # no rows, but the keys, types and shapes
        self._random = np.random.default_rng(seed)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file_lock = threading.Lock()
        self._offsets: list[list[int]] = [[] for _ in range(shards)]
        self._buffer: list[Arrays] = []
        self._buffered_bytes = 0

    @property
    def rows(self) -> int:
        return int(self.shard_rows.sum())

    def add(self, arrays: Arrays) -> None:
        self.template = self.template or _take(arrays, np.empty(0, np.int64))
        self._buffer.append(arrays)
        self._buffered_bytes += sum(part.nbytes for part in _parts(arrays))
        if self._buffered_bytes > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        """Writes what was added; call it before reading."""
        if not self._buffer:
            return
        arrays = _concatenate(self._buffer)
        self._buffer, self._buffered_bytes = [], 0
        draws = self._random.random(next(iter(arrays.values())).shape[0])
        shards = (draws * len(self.shard_rows)).astype(np.int64)
        counts = np.bincount(shards, minlength=len(self.shard_rows))
        dealt = np.split(np.argsort(shards, kind="stable"), np.cumsum(counts)[:-1])
        self.shard_rows += counts
        try:
            for shard in np.flatnonzero(counts):
                self._offsets[shard].append(self._file.tell())
                for part in _parts(_take(arrays, dealt[shard])):
                    np.save(self._file, part, allow_pickle=False)
        except OSError as error:
            raise UsageError(
                f"Cannot keep the encoded rows in {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to a folder with more room."
            ) from None

    def read(self, shard: int) -> Arrays:
        with self._file_lock:
            return _concatenate([self._read_block(offset) for offset in self._offsets[shard]])

    def close(self) -> None:
        self._file.close()

    def _read_block(self, offset: int) -> Arrays:
        self._file.seek(offset)
        return {
            key: Ragged(np.load(self._file), np.load(self._file))
            if isinstance(like, Ragged)
            else np.load(self._file)
            for key, like in self.template.items()
        }


def _parts(arrays: Arrays) -> list[np.ndarray]:
    return [
        part
        for array in arrays.values()
        for part in ((array.values, array.row_splits) if isinstance(array, Ragged) else (array,))
    ]


def _take(arrays: Arrays, rows: np.ndarray) -> Arrays:
    def take(array: Any) -> Any:
        if not isinstance(array, Ragged):
            return array[rows]
        lengths = np.diff(array.row_splits)[rows]
        splits = row_splits(lengths)
        shift = np.repeat(array.row_splits[rows] - splits[:-1], lengths)
        return Ragged(array.values[np.arange(splits[-1]) + shift], splits)

    return {key: take(array) for key, array in arrays.items()}


def _concatenate(blocks: list[Arrays]) -> Arrays:
    def join(parts: list[Any]) -> Any:
        if not isinstance(parts[0], Ragged):
            return np.concatenate(parts)
        lengths = np.concatenate([np.diff(part.row_splits) for part in parts])
        return Ragged(np.concatenate([part.values for part in parts]), row_splits(lengths))

    return {key: join([block[key] for block in blocks]) for key in blocks[0]}

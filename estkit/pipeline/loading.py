"""Reads, encodes and spools labelled files."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit import data
from estkit.data import ReadOptions, Schema, Task
from estkit.files import PathLike
from estkit.pipeline.batches import LABEL_KEY, WEIGHT_KEY
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.encoding.raw import GraphFunction, from_arrow, sequence_spec
from estkit.pipeline.spool import Spool

# Of raw values; encoded text is about eight times as large.
_SHARD_BYTES = 4 << 20
_LABEL_SPECS = {
    Task.BINARY: tf.TensorSpec([None], tf.int64),
    Task.MULTICLASS: tf.TensorSpec([None], tf.int64),
    Task.REGRESSION: tf.TensorSpec([None], tf.float32),
    Task.MULTILABEL: sequence_spec(tf.int64),
    Task.TAGGING: sequence_spec(tf.int64),
}


def shards_for(raw_bytes: int) -> int:
    return max(math.ceil(raw_bytes / _SHARD_BYTES), 1)


@final
class Loader:
    def __init__(self, schema: Schema, encoding: Encoding) -> None:
        assert schema.label is not None
        self._schema, self._label = schema, schema.label
        self._aligned_keys = encoding.recurrent_keys
        if self._label.task is Task.TAGGING:
            self._aligned_keys.append(LABEL_KEY)
        self._encode = GraphFunction(encoding.specs(), encoding.encode)

    def spool_split(
        self, marked: Iterable[tuple[pa.RecordBatch, np.ndarray]], shards: int, seed: int
    ) -> tuple[Spool, Spool]:
        """The rows to train on, and those marked as held out, from one pass."""
        kept, held_out = (Spool(shards, own_seed, self._aligned_keys) for own_seed in (seed, 0))
        for batch, is_held_out in marked:
            self._add(kept, batch.filter(~is_held_out))
            self._add(held_out, batch.filter(is_held_out))
        kept.flush()
        held_out.flush()
        return kept, held_out

    def spool_file(self, pattern: PathLike, options: ReadOptions) -> Spool:
        """Spools an evaluation set, after a first pass that checks it and finds its size."""
        size = sum(batch.nbytes for batch in data.read_typed(pattern, self._schema, options))
        spool = Spool(shards_for(size), aligned_keys=self._aligned_keys)
        for batch in data.read_typed(pattern, self._schema, options):
            self._add(spool, batch)
        spool.flush()
        return spool

    def _add(self, spool: Spool, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        arrays = self._encode(batch)
        arrays[LABEL_KEY] = from_arrow(batch[self._label.name], _LABEL_SPECS[self._label.task])
        if self._schema.weight_column:
            arrays[WEIGHT_KEY] = np.asarray(batch[self._schema.weight_column], np.float32)
        spool.add(arrays)

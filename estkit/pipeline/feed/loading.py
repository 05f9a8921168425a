"""Reads, encodes and spools labelled files."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit import data
from estkit.arrays import from_arrow
from estkit.data import ReadOptions, Schema
from estkit.pipeline import drift
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.encoding.graph_function import GraphFunction
from estkit.pipeline.feed.batches import LABEL_KEY, WEIGHT_KEY
from estkit.pipeline.feed.spool import Spool

# Of raw values; encoded text is about eight times as large.
_SHARD_BYTES = 4 << 20


def shards_for(raw_bytes: int) -> int:
    return max(math.ceil(raw_bytes / _SHARD_BYTES), 1)


@final
class Loader:
    def __init__(self, schema: Schema, encoding: Encoding, label_spec: tf.TypeSpec) -> None:
        assert schema.label is not None
        self._schema, self._encoding = schema, encoding
        self._encode = GraphFunction(encoding.specs(), encoding.encode)
        self._columns = {LABEL_KEY: schema.label.name}
        self._specs = {**self._encode.output_specs, LABEL_KEY: label_spec}
        if schema.weight_column:
            self._columns[WEIGHT_KEY] = schema.weight_column
            self._specs[WEIGHT_KEY] = tf.TensorSpec([None], tf.float32)
        self._aligned_keys = encoding.step_keys + [LABEL_KEY] * bool(schema.label.aligned_with)

    def spool_split(
        self, marked: Iterable[tuple[pa.RecordBatch, np.ndarray]], shards: int, seed: int
    ) -> tuple[Spool, Spool]:
        """The rows to train on, and those marked as held out, from one pass."""
        kept, held_out = self._spool(shards, seed), self._spool(shards)
        for batch, is_held_out in marked:
            self._add(kept, batch.filter(~is_held_out))
            self._add(held_out, batch.filter(is_held_out))
        kept.finish()
        held_out.finish()
        return kept, held_out

    def spool(self, source: data.Data, options: ReadOptions) -> Spool:
        """Spools an evaluation set, after a first pass that checks it and finds its size."""
        batches = data.read_typed(source, self._schema, options)
        batches = drift.watched(batches, self._schema, self._encoding, data.name_of(source))
        size = sum(batch.nbytes for batch in batches)
        spool = self._spool(shards_for(size))
        for batch in data.read_typed(source, self._schema, options):
            self._add(spool, batch)
        spool.finish()
        return spool

    def _spool(self, shards: int, seed: int = 0) -> Spool:
        return Spool(self._specs, shards, seed, self._aligned_keys)

    def _add(self, spool: Spool, batch: pa.RecordBatch) -> None:
        if len(batch):
            given = {
                k: from_arrow(batch[name], self._specs[k]) for k, name in self._columns.items()
            }
            spool.add(self._encode(batch) | given)

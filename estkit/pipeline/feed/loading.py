"""Encodes and spools typed rows."""

from __future__ import annotations

import math
from typing import final

import numpy as np
import tensorflow as tf

from estkit.columns.graph import GraphFunction, from_arrow
from estkit.data import Schema
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed.batches import LABEL_KEY, POSITION_KEY, WEIGHT_KEY
from estkit.pipeline.feed.rows import TypedRows
from estkit.pipeline.feed.spool import Spool

# Of raw values; encoded text is about eight times as large.
_SHARD_BYTES = 4 << 20


def shards_for(raw_bytes: int) -> int:
    return max(math.ceil(raw_bytes / _SHARD_BYTES), 1)


@final
class Loader:
    def __init__(self, schema: Schema, encoding: Encoding, label_spec: tf.TypeSpec) -> None:
        target = schema.target
        self._encode = GraphFunction(encoding.specs(), encoding.encode)
        self._columns = {LABEL_KEY: target.label.name}
        self._specs = {**self._encode.output_specs, LABEL_KEY: label_spec}
        self._specs[POSITION_KEY] = tf.TensorSpec([None], tf.int64)
        if schema.weight_column:
            self._columns[WEIGHT_KEY] = schema.weight_column
            self._specs[WEIGHT_KEY] = tf.TensorSpec([None], tf.float32)
        self._aligned_keys = encoding.step_keys + [LABEL_KEY] * target.per_step

    def spool(self, rows: TypedRows, among: np.ndarray, shards: int, seed: int = 0) -> Spool:
        """The rows that a mask picks."""
        spool = Spool(self._specs, shards, seed, self._aligned_keys)
        positions = np.flatnonzero(among)
        for batch in rows.only(among):
            given = {
                k: from_arrow(batch[name], self._specs[k]) for k, name in self._columns.items()
            }
            given[POSITION_KEY], positions = np.split(positions, [len(batch)])
            spool.add(self._encode(batch) | given)
        spool.finish()
        return spool

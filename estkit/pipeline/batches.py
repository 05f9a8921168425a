"""Batches from a spool, in an order that depends on the seed alone.

Python decides the order a shard at a time; tf.data cuts and pads the batches.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from estkit.padding import padding_value
from estkit.pipeline.encoding import LENGTH_KEY
from estkit.pipeline.encoding.raw import Arrays, Ragged
from estkit.pipeline.spool import Spool

LABEL_KEY = "label"
WEIGHT_KEY = "weight"

_EVALUATION_ROWS = 512
_EVALUATION_STEPS = 8192
# Without it, the same rows would share a batch in every epoch.
_LENGTH_JITTER = 0.1

# A shard's arrays, an order of its rows, and each batch's (start, stop) in that order.
_Plan = tuple[Arrays, np.ndarray, np.ndarray]


def batches_per_epoch(spool: Spool, batch_size: int) -> int:
    return int(np.ceil(spool.shard_rows / batch_size).sum())


def training_batches(
    spool: Spool, batch_size: int, seed: int, *, start: int = 0, stride: int = 1
) -> tf.data.Dataset:
    """Every `stride`-th batch of endless shuffled epochs, from batch number `start`."""

    def plans() -> Iterator[_Plan]:
        read = functools.lru_cache(maxsize=1)(spool.read)
        first_epoch, skip = divmod(start, batches_per_epoch(spool, batch_size))
        for epoch in itertools.count(first_epoch):
            for shard in np.random.default_rng([seed, epoch]).permutation(len(spool.shard_rows)):
                rows = int(spool.shard_rows[shard])
                bounds = _bounds(rows, batch_size)
                if skip < len(bounds):
                    arrays, random = read(shard), np.random.default_rng([seed, epoch, shard + 1])
                    order = _shuffled(arrays, rows, random)
                    yield arrays, order, random.permutation(bounds)[skip::stride]
                    skip = (skip - len(bounds)) % stride
                else:
                    skip -= len(bounds)

    return _dataset(spool, plans)


def evaluation_batches(spool: Spool) -> tf.data.Dataset:
    """Every row once."""

    def plans() -> Iterator[_Plan]:
        for shard in np.flatnonzero(spool.shard_rows).tolist():
            arrays, rows = spool.read(shard), int(spool.shard_rows[shard])
            lengths = arrays.get(LENGTH_KEY, np.zeros(rows))
            order = np.argsort(-lengths, kind="stable")
            cuts = [0]
            while cuts[-1] < rows:
                fitting = int(_EVALUATION_STEPS // max(lengths[order[cuts[-1]]], 1))
                cuts.append(min(rows, cuts[-1] + min(max(fitting, 1), _EVALUATION_ROWS)))
            yield arrays, order, np.array(list(itertools.pairwise(cuts)))

    return _dataset(spool, plans)


def pad(encoded: dict[str, Any], aligned_keys: list[str]) -> dict[str, tf.Tensor]:
    """Dense tensors of at least one step, in which the RNN's sequences are equally long."""
    dense = {}
    for key, value in encoded.items():
        if isinstance(value, tf.RaggedTensor):
            lengths = encoded[LENGTH_KEY] if key in aligned_keys else value.row_lengths()
            steps = tf.maximum(tf.cast(tf.reduce_max(lengths), tf.int64), 1)
            shape = [-1, steps, *value.shape[2:]]
            value = tf.ensure_shape(
                value.to_tensor(padding_value(value.dtype), shape=shape), value.shape
            )
        dense[key] = value
    return dense


def _bounds(rows: int, batch_size: int) -> np.ndarray:
    starts = np.arange(0, rows, batch_size)
    return np.stack([starts, np.minimum(starts + batch_size, rows)], axis=1)


def _shuffled(arrays: Arrays, rows: int, random: np.random.Generator) -> np.ndarray:
    if LENGTH_KEY not in arrays:
        return random.permutation(rows)
    jitter = random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, rows)
    return np.argsort((arrays[LENGTH_KEY] + 1) * jitter)


def _dataset(spool: Spool, plans: Callable[[], Iterator[_Plan]]) -> tf.data.Dataset:
    def flattened(arrays: Arrays) -> Arrays:
        return {
            key: _with_padding_step(a) if isinstance(a, Ragged) else a for key, a in arrays.items()
        }

    def cut(arrays: Any, order: tf.Tensor, bounds: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices(bounds).map(
            lambda bound: _batch(arrays, order[bound[0] : bound[1]], spool.aligned_keys)
        )

    like = (flattened(spool.template), np.empty(0, np.int64), np.empty((0, 2), np.int64))
    shards = tf.data.Dataset.from_generator(
        lambda: ((flattened(arrays), order, bounds) for arrays, order, bounds in plans()),
        output_signature=tf.nest.map_structure(
            lambda array: tf.TensorSpec([None, *array.shape[1:]], array.dtype), like
        ),
    )
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.experimental_optimization.apply_default_optimizations = False
    options.autotune.enabled = False
    return shards.flat_map(cut).prefetch(8).with_options(options)


def _with_padding_step(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps, starts and lengths, where step 0 is padding: one gather then makes a dense batch."""
    filler = np.full(
        (1, *rows.values.shape[1:]), padding_value(tf.as_dtype(rows.dtype)), rows.dtype
    )
    lengths = np.diff(rows.row_splits).astype(np.int32)
    return np.concatenate([filler, rows.values]), rows.row_splits[:-1].astype(np.int32) + 1, lengths


def _batch(arrays: Any, rows: tf.Tensor, aligned: list[str]) -> tuple[dict[str, Any], tf.Tensor]:
    batch = {key: tf.gather(a, rows) for key, a in arrays.items() if not isinstance(a, tuple)}
    for key in sorted(arrays.keys() - batch.keys()):
        steps, starts, lengths = arrays[key]
        lengths = tf.gather(lengths, rows)
        longest = tf.reduce_max(batch[LENGTH_KEY] if key in aligned else lengths)
        time = tf.range(tf.maximum(longest, 1))
        index = tf.where(time < lengths[:, None], tf.gather(starts, rows)[:, None] + time, 0)
        batch[key] = tf.gather(steps, index)
    labels = batch.pop(LABEL_KEY)
    return batch, labels

"""`tf.contrib.data`'s transformations that became arguments of others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from estkit.base import Features

data = tf.compat.v1.data

Transformation: TypeAlias = Callable[[tf.data.Dataset], tf.data.Dataset]


def batch_and_drop_remainder(batch_size: int | tf.Tensor) -> Transformation:
    """Batches, and leaves out a last batch that is not full."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: int | tf.Tensor, padded_shapes: object, padding_values: object = None
) -> Transformation:
    """Pads and batches, and leaves out a last batch that is not full."""
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def sloppy_interleave(
    map_func: Callable[..., tf.data.Dataset], cycle_length: int, block_length: int = 1
) -> Transformation:
    """Interleaves in parallel, in whatever order the elements are ready."""
    return data.experimental.parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def read_batch_features(
    file_pattern: str | Sequence[str],
    batch_size: int,
    features: Mapping[str, object],
    reader: Callable[..., tf.data.Dataset] = data.TFRecordDataset,
    reader_args: Sequence[object] | None = None,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    capacity: int = 10000,
) -> Features:
    """The tensors of the next batch of parsed Examples."""
    dataset = data.experimental.make_batched_features_dataset(
        file_pattern,
        batch_size,
        features,
        reader,
        reader_args=reader_args,
        num_epochs=num_epochs,
        shuffle=randomize_input,
        shuffle_buffer_size=capacity,
    )
    return data.make_one_shot_iterator(dataset).get_next()

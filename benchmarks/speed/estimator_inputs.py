"""The columns and input_fn that estkit and the stock Estimator share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import tensorflow as tf

from benchmarks.speed.jobs import Clock, Job, load_batches

fc = tf.feature_column


def config(saves: bool = False) -> Any:
    if saves:
        return tf.estimator.RunConfig(save_checkpoints_steps=1, keep_checkpoint_max=1)
    return tf.estimator.RunConfig(save_checkpoints_secs=None)


def dataset(job: Job, sparse: Collection[str] = ()) -> tf.data.Dataset:
    """The job's batches, from memory. The features in `sparse` are SparseTensors."""
    batches = load_batches(job.batches)

    def split(batch: dict[str, tf.Tensor]) -> Any:
        for key in sparse:
            places = tf.where(tf.not_equal(batch[key], -1))
            values, shape = tf.gather_nd(batch[key], places), tf.shape(batch[key], tf.int64)
            batch[key] = tf.SparseTensor(places, values, shape)
        return batch, batch.pop("label")

    specs = {key: _spec(value) for key, value in batches[0].items()}
    source = tf.data.Dataset.from_generator(lambda: batches, output_signature=specs)
    return source.map(split).cache().repeat()


def train(estimator: Any, job: Job, clock: Clock, sparse: Collection[str] = ()) -> None:
    class Tick(tf.estimator.SessionRunHook):
        def after_run(self, *_: Any) -> None:
            clock.tick()

    estimator.train(lambda: dataset(job, sparse), hooks=[Tick()])


def table_columns(rows: int, sequence: bool) -> list[Any]:
    identity = (
        fc.sequence_categorical_column_with_identity
        if sequence
        else fc.categorical_column_with_identity
    )
    return [fc.embedding_column(identity("ids", rows), 32)]


def adult_columns(numbers: list[str], vocabularies: dict[str, list[str]]) -> list[Any]:
    hashed = ("occupation", "native-country")
    return [
        *map(fc.numeric_column, numbers),
        fc.bucketized_column(fc.numeric_column("age"), [-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]),
        *(fc.embedding_column(fc.categorical_column_with_hash_bucket(k, 1000), 8) for k in hashed),
        *(
            fc.indicator_column(fc.categorical_column_with_vocabulary_list(key, values))
            for key, values in vocabularies.items()
            if key not in hashed
        ),
    ]


def _spec(first: Any) -> tf.TensorSpec:
    """The batch and time axes are left open, as they are in a real pipeline."""
    dtype = tf.string if first.dtype.kind == "S" else first.dtype
    return tf.TensorSpec([None, None, *first.shape[2:]][: first.ndim], dtype)

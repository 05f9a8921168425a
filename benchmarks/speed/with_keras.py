"""Keras 3 on TensorFlow, through its own compiled train step and without `fit`'s callbacks."""

from __future__ import annotations

import itertools
from typing import Any

import keras
import tensorflow as tf
from keras import layers, ops

from benchmarks.speed.jobs import CLIP_NORM, Clock, Job, load_batches


def recurrent(job: Job, clock: Clock, cell: str, width: int, units: int) -> None:
    x = keras.Input([None, width], name="x")
    layer = {"lstm": layers.LSTM, "gru": layers.GRU}[cell]
    _train(keras.Model({"x": x}, layers.Dense(1)(layer(units)(x))), job, clock, jit=True)


def text(
    job: Job, clock: Clock, tables: Any, units: int, classes: int, tags: bool, dropouts: Any
) -> None:
    ids = {key: keras.Input([None, None], dtype="int32", name=key) for key in tables}
    parts = []
    for key, (rows, width) in tables.items():
        real = ops.cast(ids[key] >= 0, "float32")[..., None]
        total = ops.sum(layers.Embedding(rows, width)(ops.maximum(ids[key], 0)) * real, axis=2)
        parts.append(total * ops.rsqrt(ops.maximum(ops.sum(real, axis=2), 1)))
    net = layers.Dropout(dropouts[0])(ops.concatenate(parts, -1))
    net = layers.Bidirectional(layers.LSTM(units, return_sequences=True))(net)
    net = layers.Dropout(dropouts[1])(net if tags else ops.max(net, axis=1))
    model = keras.Model(ids, layers.Dense(classes if classes > 2 else 1)(net))
    _train(model, job, clock, jit=False)  # XLA would compile again for every length.


def _train(model: keras.Model, job: Job, clock: Clock, jit: bool) -> None:
    if model.output_shape[-1] == 1:
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
    else:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    model.compile(keras.optimizers.Adam(global_clipnorm=CLIP_NORM), loss, jit_compile=False)
    batches = [tf.nest.map_structure(tf.constant, batch) for batch in load_batches(job.batches)]
    batches = [(batch, batch.pop("label")) for batch in batches]
    specs = tf.nest.map_structure(
        lambda x: tf.TensorSpec([None, None, *x.shape[2:]][: x.ndim], x.dtype), batches[0]
    )
    step = tf.function(model.train_step, input_signature=[specs], jit_compile=jit)
    for batch in itertools.cycle(batches):
        step(batch)
        clock.tick()

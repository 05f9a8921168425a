"""Dense, batch normalisation and dropout."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

v1 = tf.compat.v1

_BATCH_NORM_MOMENTUM = 0.999
_BATCH_NORM_EPSILON = 1e-3


def weight(name: str, shape: list[int], initializer: Any, **options: Any) -> Any:
    return v1.get_variable(name, shape, tf.float32, initializer, use_resource=True, **options)


def dense(
    inputs: tf.Tensor,
    units: int,
    activation: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str = "dense",
) -> tf.Tensor:
    """`activation(inputs @ kernel + bias)` over the last axis."""
    with v1.variable_scope(name):
        width = inputs.shape[-1]
        kernel = weight("kernel", [width, units], v1.glorot_uniform_initializer())
        bias = weight("bias", [units], v1.zeros_initializer())
        rows = inputs if inputs.shape.rank == 2 else tf.reshape(inputs, [-1, width])
        outputs = tf.nn.bias_add(tf.matmul(rows, kernel), bias)
        if inputs.shape.rank != 2:
            outputs = tf.reshape(outputs, [*tf.unstack(tf.shape(inputs))[:-1], units])
        return outputs if activation is None else activation(outputs)


def batch_norm(inputs: tf.Tensor, training: bool, name: str = "batchnorm") -> tf.Tensor:
    """Normalises [batch, width]. Training adds the updates of its statistics to UPDATE_OPS."""
    with v1.variable_scope(name) as scope:
        scope.set_partitioner(None)
        shape = [inputs.shape[-1]]
        gamma = weight("gamma", shape, v1.ones_initializer())
        beta = weight("beta", shape, v1.zeros_initializer())
        per_replica = {
            "trainable": False,
            "synchronization": tf.VariableSynchronization.ON_READ,
            "aggregation": tf.VariableAggregation.MEAN,
        }
        mean = weight("moving_mean", shape, v1.zeros_initializer(), **per_replica)
        variance = weight("moving_variance", shape, v1.ones_initializer(), **per_replica)
        if training:
            # With a fixed momentum, a short run would be evaluated on the starting statistics.
            step = tf.cast(v1.train.get_or_create_global_step(), tf.float32)
            rate = tf.maximum(1.0 - _BATCH_NORM_MOMENTUM, 9.0 / (10.0 + step))
            moments = _moments(inputs)
            for moving, value in zip((mean, variance), moments, strict=True):
                # A batch that is empty, or non-finite and so skipped, must leave no trace.
                counts = tf.math.is_finite(value) & (tf.size(inputs) > 0)
                change = tf.where(counts, rate * (moving - value), 0.0)
                update = moving.assign_sub(change, read_value=False)
                v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
            mean, variance = moments
        return tf.nn.batch_normalization(inputs, mean, variance, beta, gamma, _BATCH_NORM_EPSILON)


def _moments(inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Zero rather than NaN for an empty batch, which a replica can get at the end of the data."""
    share = tf.math.reciprocal_no_nan(tf.cast(tf.shape(inputs)[0], tf.float32))
    mean = tf.reduce_sum(inputs, 0) * share
    return mean, tf.reduce_sum(tf.square(inputs - tf.stop_gradient(mean)), 0) * share


def dropout(
    inputs: tf.Tensor, rate: float | None, config: Any = None, name: str = "dropout"
) -> tf.Tensor:
    """Drops a share `rate` of the inputs; call it in TRAIN only.

    The mask is a function of the graph's seed, the global step, the variable scope with `name`,
    the task in the RunConfig `config` and the replica. So a resumed run equals an unbroken one.
    """
    if not rate:
        return inputs
    task = (config.task_type, config.task_id) if config is not None else None
    stream = repr((v1.get_default_graph().seed, task, v1.get_variable_scope().name, name))
    with tf.name_scope(name):
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int64)
        key = replica * 2**32 + zlib.crc32(stream.encode())
        seed = tf.stack([key, tf.cast(v1.train.get_or_create_global_step(), tf.int64)])
        # Drawing the numbers is most of the cost, so each 32 bits serve two elements.
        size = tf.size(inputs)
        words = tf.raw_ops.StatelessRandomUniformFullInt(
            shape=[(size + 1) // 2], seed=seed, dtype=tf.int32
        )
        noise = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size], tf.shape(inputs))
        kept = noise >= int(rate * 2**16) - 2**15
        return inputs * (tf.cast(kept, tf.float32) * (1.0 / (1.0 - rate)))

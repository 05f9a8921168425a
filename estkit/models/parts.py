"""The stages that both canned models share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estkit import layers
from estkit.base import Features
from estkit.models import params as settings
from estkit.models.params import Params

v1 = tf.compat.v1

_LINEAR_SCOPE = "linear"


@contextlib.contextmanager
def scope(name: str, partitioner: Any) -> Iterator[None]:
    """A variable scope with exactly this partitioner: None does not mean the outer scope's."""
    with v1.variable_scope(name) as entered:
        entered.set_partitioner(partitioner)
        yield


def dense_stack(
    net: tf.Tensor, hidden_units: Any, logits_dimension: int, mode: str, params: Params, config: Any
) -> tf.Tensor:
    """The hidden layers and the logits, with the stock DNN's order of steps and its names."""
    activation, rate = settings.activation(params), settings.dropout_rate(params, "dropout", mode)
    training = mode == tf.estimator.ModeKeys.TRAIN
    for number, units in enumerate(settings.sizes("hidden_units", hidden_units)):
        name = f"hiddenlayer_{number}"
        net = layers.dense(net, units, activation, name)
        net = layers.dropout(net, rate, config, f"{name}/dropout")
        if params.get("batch_norm"):
            net = layers.batch_norm(net, training, f"{name}/batchnorm_{number}")
        if training:
            _summarize(net, name)
    logits = layers.dense(net, logits_dimension, name="logits")
    if training:
        _summarize(logits, "logits")
    return logits


def linear_logits(
    features: Features, logits_dimension: int, params: Params, config: Any, **options: Any
) -> tf.Tensor:
    with scope(_LINEAR_SCOPE, settings.input_partitioner(params, config)):
        columns = params["linear_feature_columns"]
        return layers.linear_model(features, columns, logits_dimension, **options)


def linear_variables() -> list[tf.Variable]:
    outer = v1.get_variable_scope().name
    prefix = f"{outer}/{_LINEAR_SCOPE}/" if outer else f"{_LINEAR_SCOPE}/"
    return [variable for variable in v1.trainable_variables() if variable.name.startswith(prefix)]


def _summarize(values: tf.Tensor, name: str) -> None:
    prefix = f"{v1.get_variable_scope().name}/{name}"
    with v1.get_default_graph().name_scope(None):
        zeros = tf.reduce_mean(tf.cast(tf.equal(values, 0.0), tf.float32))
        v1.summary.scalar(f"{prefix}/fraction_of_zero_values", zeros)
        # A histogram fails on NaN, which would hide Estimator's own report of a diverged loss.
        finite = tf.where(tf.math.is_finite(values), values, 0.0)
        v1.summary.histogram(f"{prefix}/activation", finite)

"""The feed-forward model, with an optional wide part."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from estkit import layers
from estkit.base import Features
from estkit.models import default_columns, parts
from estkit.models import params as settings
from estkit.models.params import Params
from estkit.models.spec import estimator_spec

_DEFAULT_HIDDEN_UNITS = (128, 64)


def dnn_model_fn(
    features: Features, labels: Any, mode: str, params: Params | None = None, config: Any = None
) -> tf.estimator.EstimatorSpec:
    """A model_fn for `tf.estimator.Estimator`. `params` may hold any of `DNN_KEYS`."""
    settings.check_features(features)
    params = settings.checked(params, settings.DNN_KEYS)
    head = settings.head(params)
    if params.get("feature_columns") is None and not params.get("linear_feature_columns"):
        columns = default_columns.for_dnn(features, skip=getattr(head, "feature_keys", ()))
        params = {**params, "feature_columns": columns}
    return estimator_spec(
        head,
        features=features,
        labels=labels,
        mode=mode,
        logits=dnn_logits(features, head.logits_dimension, mode, params, config),
        params=params,
        config=config,
        linear_variables=parts.linear_variables(),
    )


def dnn_logits(
    features: Features, logits_dimension: int, mode: str, params: Params, config: Any = None
) -> tf.Tensor:
    """The network alone, as [batch, logits_dimension]. `params` must name its columns."""
    if not params.get("linear_feature_columns"):
        return _deep_logits(features, logits_dimension, mode, params, config)
    wide = parts.linear_logits(features, logits_dimension, params, config)
    if not params.get("feature_columns"):
        return wide
    return wide + _deep_logits(features, logits_dimension, mode, params, config)


def _deep_logits(
    features: Features, logits_dimension: int, mode: str, params: Params, config: Any
) -> tf.Tensor:
    hidden_units = params.get("hidden_units")
    if hidden_units is None:
        hidden_units = _DEFAULT_HIDDEN_UNITS
    with parts.scope("dnn", settings.partitioner(config)):
        with parts.scope("input_from_feature_columns", settings.input_partitioner(params, config)):
            net = layers.input_layer(features, params.get("feature_columns") or ())
        return parts.dense_stack(net, hidden_units, logits_dimension, mode, params, config)

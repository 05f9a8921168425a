"""Estimators that add metrics or outputs to another, and share its model directory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estkit.base import Features, Labels, MetricOps
from estkit.bridge import deprecations
from estkit.bridge.estimator_parts import warm_start_settings
from estkit.errors import UsageError, suggestion
from estkit.runtime import padding


@deprecations.silenced()
def add_metrics(
    estimator: tf.estimator.Estimator, metric_fn: Callable[..., MetricOps]
) -> tf.estimator.Estimator:
    """Returns an estimator whose `evaluate` also reports the metrics that `metric_fn` returns.

    `metric_fn` takes any of `features`, `labels`, `predictions` and `config`, by name. Its metrics
    replace those of the same name.
    """
    return tf.estimator.add_metrics(estimator, metric_fn)


def forward_features(
    estimator: tf.estimator.Estimator,
    keys: str | Iterable[str] | None = None,
    sparse_default_values: Mapping[str, object] | None = None,
) -> tf.estimator.Estimator:
    """Returns an estimator whose predictions and exported outputs also hold some input features.

    Args:
      estimator: An estimator whose features and predictions are dicts.
      keys: The features to forward, such as a row's id. By default, all.
      sparse_default_values: The padding for each sparse or ragged feature to forward.
    """
    names = _names(keys)

    def model_fn(
        features: Features, labels: Labels, mode: str, config: tf.estimator.RunConfig
    ) -> tf.estimator.EstimatorSpec:
        if mode != tf.estimator.ModeKeys.PREDICT:
            return estimator.model_fn(features, labels, mode, config)
        # Before the model_fn, which may take entries out of the dict or add its own.
        forwarded = _select(features, names, sparse_default_values or {})
        spec = estimator.model_fn(features, labels, mode, config)
        return _with_forwarded(spec, forwarded)

    return tf.estimator.Estimator(
        model_fn,
        model_dir=estimator.model_dir,
        config=estimator.config,
        warm_start_from=warm_start_settings(estimator),
    )


@deprecations.silenced()
def _with_forwarded(
    spec: tf.estimator.EstimatorSpec, forwarded: Mapping[str, tf.Tensor]
) -> tf.estimator.EstimatorSpec:
    predictions = _join(spec.predictions, forwarded)
    predict = tf.estimator.export.PredictOutput
    # A Classify or Regress signature has no room for more, so it cannot stay the default.
    outputs = {
        **spec.export_outputs,
        tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict(predictions),
    }
    for signature, output in spec.export_outputs.items():
        if isinstance(output, predict):
            outputs[signature] = predict(_join(output.outputs, forwarded))
    return spec._replace(predictions=predictions, export_outputs=outputs)


def _names(keys: str | Iterable[str] | None) -> list[str] | None:
    if keys is None:
        return None
    names: list[Any] = list(keys) if isinstance(keys, list | tuple) else [keys]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"keys should be either a string or a list of strings, not {keys!r}.")
    return names


def _select(
    features: Features, names: list[str] | None, paddings: Mapping[str, object]
) -> dict[str, tf.Tensor]:
    if not isinstance(features, Mapping):
        raise UsageError(f"Features should be a dict to be forwarded, not {type(features)}.")
    selected = {}
    for name in features if names is None else names:
        if name not in features:
            raise UsageError(
                f"keys should exist in features; {name!r} does not. {suggestion(name, features)}"
            )
        value = features[name]
        if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
            if name not in paddings:
                raise UsageError(
                    f"Feature {name!r} is a {type(value).__name__}, and a prediction must be a "
                    "Tensor. Give its padding in sparse_default_values, or leave it out of keys."
                )
            value = padding.to_padded(value, value=paddings[name])
        selected[name] = tf.identity(value)
    return selected


def _join(predictions: object, forwarded: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    if not isinstance(predictions, Mapping):
        raise UsageError(
            f"Predictions should be a dict to be able to forward features, not {type(predictions)}."
        )
    for name in forwarded:
        if name in predictions:
            raise UsageError(
                f"Cannot forward feature key {name!r}: a prediction has that name. Rename the "
                "feature, or leave it out of keys."
            )
    return {**predictions, **forwarded}

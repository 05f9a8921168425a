"""The launcher's model_fn: an encoding in front of a canned model_fn, and readable predictions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, final

import tensorflow as tf

from estkit import heads
from estkit.data import Schema, Task
from estkit.models.dnn import dnn_model_fn
from estkit.models.rnn import rnn_model_fn
from estkit.pipeline import scores
from estkit.pipeline.batches import WEIGHT_KEY, pad
from estkit.pipeline.encoding import LENGTH_KEY, Encoding, raw

_MASK = "sequence_mask"


@final
class Model:
    """Makes Estimators and serving inputs for one schema and encoding."""

    def __init__(self, schema: Schema, encoding: Encoding) -> None:
        assert schema.label is not None
        self._label, self._encoding = schema.label, encoding
        self._weight_column = WEIGHT_KEY if schema.weight_column else None

    def estimator(self, params: Mapping[str, Any], config: Any, *, confusion: bool = False) -> Any:
        """With `confusion`, evaluation also counts which classes are mistaken for which."""

        def model_fn(features: Any, labels: Any, mode: str, params: Any, config: Any) -> Any:
            return self.spec(features, labels, mode, params, config, confusion=confusion)

        return tf.estimator.Estimator(model_fn, config=config, params=dict(params))

    def spec(
        self,
        encoded: Any,
        labels: Any,
        mode: str,
        params: Any,
        config: Any,
        confusion: bool = False,
    ) -> Any:
        labels = self._targets(labels)
        spec = self._canned_spec(encoded, labels, mode, params, config)
        if mode == tf.estimator.ModeKeys.PREDICT:
            outputs = self._outputs(spec.predictions)
            signature = tf.estimator.export.PredictOutput(outputs)
            return spec._replace(predictions=outputs, export_outputs={"serving_default": signature})
        if mode == tf.estimator.ModeKeys.EVAL and self._label.task is not Task.REGRESSION:
            weights = encoded.get(WEIGHT_KEY)
            added = scores.metric_ops(self._label, labels, spec.predictions, weights, confusion)
            return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})
        return spec

    def serving_input(self) -> Any:
        """A receiver with one input for each column, named as the column is."""
        specs = self._encoding.specs()
        inputs = {
            name: tf.compat.v1.placeholder(spec.dtype, spec.shape, name="input")
            for name, spec in specs.items()
        }
        encoded = self._encoding.encode({n: raw.unpadded(inputs[n], specs[n]) for n in specs})
        features = pad(encoded, self._encoding.recurrent_keys)
        return tf.estimator.export.ServingInputReceiver(features, inputs)

    def _canned_spec(self, encoded: Any, labels: Any, mode: str, params: Any, config: Any) -> Any:
        training = mode == tf.estimator.ModeKeys.TRAIN
        inputs = self._encoding.expand(encoded, _step_seed(config) if training else None)
        features = inputs.features | {
            k: encoded[k] for k in (LENGTH_KEY, WEIGHT_KEY) if k in encoded
        }
        params = {**params, "head": self._head(training)}
        if not inputs.sequence_columns:
            params["feature_columns"] = inputs.context_columns
            return dnn_model_fn(features, labels, mode, params, config)
        params.update(
            sequence_feature_columns=inputs.sequence_columns,
            context_feature_columns=inputs.context_columns,
            sequence_length_key=LENGTH_KEY,
            return_sequences=self._label.task is Task.TAGGING,
        )
        return rnn_model_fn(features, labels, mode, params, config)

    def _head(self, training: bool) -> Any:
        task, classes, weights = self._label.task, len(self._label.classes), self._weight_column
        if task is Task.REGRESSION:
            return self._regression_head(training)
        if task is Task.MULTILABEL:
            return heads.MultiLabelHead(classes, weights)
        if classes == 2:
            head: Any = heads.BinaryClassHead(weights)
        else:
            head = heads.MultiClassHead(classes, weights)
        return heads.SequentialHeadWrapper(head, _MASK) if task is Task.TAGGING else head

    def _regression_head(self, training: bool) -> Any:
        """The network works in standard deviations; only the training loss stays in that unit."""
        mean, scale = self._encoding.label_mean, self._encoding.label_scale
        unit = scale if training else 1.0
        return heads.RegressionHead(
            weight_column=self._weight_column,
            loss_fn=lambda labels, logits: tf.square((labels - mean - logits * scale) / unit),
            inverse_link_fn=lambda logits: logits * scale + mean,
        )

    def _targets(self, labels: tf.Tensor | None) -> tf.Tensor | None:
        if labels is None or self._label.task is not Task.MULTILABEL:
            return labels
        return tf.reduce_max(tf.one_hot(labels, len(self._label.classes)), axis=1)

    def _outputs(self, predictions: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        label = self._label
        if label.task is Task.REGRESSION:
            return {"prediction": predictions["predictions"][:, 0]}
        probabilities = predictions["probabilities"]
        outputs = {"probabilities": probabilities}
        if label.task is Task.MULTILABEL:
            outputs["prediction"] = _likely_labels(label.classes, probabilities)
        else:
            names = (
                tf.constant([int(c) for c in label.classes], tf.int64)
                if label.integer
                else label.classes
            )
            outputs["prediction"] = tf.gather(names, predictions["class_ids"][..., 0])
        if label.task is Task.TAGGING:
            outputs[_MASK] = predictions[_MASK]
        return outputs


def local_config(**options: Any) -> Any:
    """A RunConfig for work that this process does alone, whatever cluster it belongs to."""
    cluster = os.environ.pop("TF_CONFIG", None)
    try:
        return tf.estimator.RunConfig(**options)
    finally:
        if cluster is not None:
            os.environ["TF_CONFIG"] = cluster


def _likely_labels(classes: tuple[str, ...], probabilities: tf.Tensor) -> tf.Tensor:
    """The labels above one half, likeliest first, padded with ""."""
    most = tf.reduce_max(tf.reduce_sum(tf.cast(probabilities > 0.5, tf.int32), axis=1))
    top, ids = tf.math.top_k(probabilities, tf.maximum(most, 1))
    return tf.where(top > 0.5, tf.gather(classes, ids), "")


def _step_seed(config: Any) -> tf.Tensor:
    """A seed that a resumed run draws again at the same step."""
    step = tf.compat.v1.train.get_global_step()
    return tf.stack([tf.constant(config.tf_random_seed << 16, tf.int64), step])

"""A run's model_fn: its encoding, then its family's network, then its task's head."""

from __future__ import annotations

import functools
from typing import final

import tensorflow as tf

from estkit.base import Features
from estkit.bridge.run_config import LocalConfig
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.feed.batches import WEIGHT_KEY
from estkit.pipeline.store import Run
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Scored
from estkit.runtime import seeds


@final
class Model:
    """Makes the Estimators of a run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.task = TASKS[str(run.settings.task)](run.schema)
        self.family = FAMILIES[str(run.settings.model)](self.task)

    def estimator(
        self, config: tf.estimator.RunConfig | None = None, *, final: bool = False
    ) -> tf.estimator.Estimator:
        """Without `config`, for this process alone. `final` adds the task's final metrics."""
        config = config or LocalConfig.at(str(self.run.directory))
        return tf.estimator.Estimator(functools.partial(self._spec, final), config=config)

    def _spec(
        self,
        final: bool,
        features: Features,
        labels: tf.Tensor | None,
        mode: str,
        config: tf.estimator.RunConfig,
    ) -> tf.estimator.EstimatorSpec:
        task, encoding = self.task, self.run.encoding
        training = mode == tf.estimator.ModeKeys.TRAIN
        inputs = encoding.expand(features, _step_seed(config) if training else None)
        if WEIGHT_KEY in features:
            inputs.features[WEIGHT_KEY] = features[WEIGHT_KEY]
        targets = None if labels is None else task.targets(labels, encoding)
        head, params = task.head(encoding, training), dict(self.run.settings.params)
        spec = self.family.spec(inputs, targets, mode, head, params, config)
        if training:
            return spec
        if mode == tf.estimator.ModeKeys.PREDICT:
            outputs = dict(task.outputs(spec.predictions, encoding))
            signature = tf.estimator.export.PredictOutput(outputs)
            return spec._replace(predictions=outputs, export_outputs={"serving_default": signature})
        weights = features[WEIGHT_KEY] if task.weight_key else tf.ones(tf.shape(labels)[:1])
        batch = Scored(targets, weights, spec.predictions, spec.eval_metric_ops)
        metrics = spec.eval_metric_ops | task.metrics(batch, encoding)
        if final:
            metrics |= task.final_metrics(batch)
        return spec._replace(eval_metric_ops=metrics)


def _step_seed(config: tf.estimator.RunConfig) -> tf.Tensor:
    """A seed that a resumed run draws again for the same batch."""
    return tf.stack([tf.constant(config.tf_random_seed << 16, tf.int64), seeds.batch_seed()])

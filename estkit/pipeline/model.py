"""A run's model_fn: its encoding, then its family's network, then its task's head."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.base import Features, MetricOps
from estkit.bridge.run_config import LocalConfig
from estkit.heads import SequentialHeadWrapper
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.feed import drift
from estkit.pipeline.feed.batches import WEIGHT_KEY
from estkit.pipeline.store.directory import Run
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Scored
from estkit.runtime import seeds
from estkit.targets.decision import Decision

# Starts the names of the baseline's metrics.
BASELINE = "baseline/"


@final
class Model:
    """Makes the Estimators of a run. `threshold` takes the place of the run's own."""

    def __init__(self, run: Run, threshold: float | None = None) -> None:
        self.run, settings = run, run.settings
        positive_label = settings.positive_label
        decision = Decision(
            None if positive_label is None else str(positive_label), tag_scheme=settings.tag_scheme
        )
        if isinstance(chosen := threshold or settings.threshold, float):
            decision = dataclasses.replace(decision, threshold=chosen)
        self.task = TASKS[str(settings.task)](run.schema, decision)
        self.family = FAMILIES[str(settings.model)](self.task)

    @property
    def averages(self) -> bool:
        return self.run.settings.params["average_decay"] is not None

    @property
    def history_scales(self) -> dict[str, float]:
        """Factors on metrics during training, which keep a run's checkpoints comparable.

        Format 1 summed the Brier score over both of two classes.
        """
        doubled = self.run.source.first_format == 1 and self.task.positive is not None
        return {"brier_score": 2.0} if doubled else {}

    def watched(self, batches: Iterable[pa.RecordBatch], where: str) -> Iterator[pa.RecordBatch]:
        """Passes new rows on, and warns after the last of what the model is not made for."""
        batches = drift.watched(batches, self.run.schema, self.run.encoding, where)
        return self.family.watched(batches, self.run, where)

    def estimator(
        self, *, final: bool = False, baseline: np.ndarray | None = None
    ) -> tf.estimator.Estimator:
        """For this process alone.

        Args:
            final: Whether to add the task's final metrics.
            baseline: Logits that are the same for every row, whose metrics are added too.
        """
        model_fn = functools.partial(self._spec, final, baseline, {})
        return tf.estimator.Estimator(model_fn, config=LocalConfig.at(str(self.run.directory)))

    def trainer(
        self, config: tf.estimator.RunConfig, start: tf.estimator.WarmStartSettings | None = None
    ) -> tf.estimator.Estimator:
        """The Estimator that trains, and whose scores pick the best checkpoint."""
        model_fn = functools.partial(self._spec, False, None, self.history_scales)
        return tf.estimator.Estimator(model_fn, config=config, warm_start_from=start)

    def _spec(
        self,
        final: bool,
        baseline: np.ndarray | None,
        scales: dict[str, float],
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
        for name, scale in scales.items():
            metrics[name] = (scale * metrics[name][0], metrics[name][1])
        if final:
            metrics |= task.final_metrics(batch)
        if baseline is not None:
            metrics |= self._baseline_metrics(baseline, batch)
        return spec._replace(eval_metric_ops=metrics)

    def _baseline_metrics(self, logits: np.ndarray, batch: Scored) -> MetricOps:
        """Through the model's own head, so that each metric means the same for both."""
        encoding, targets = self.run.encoding, batch.targets
        # It predicts the commoner class, whatever the model's threshold.
        task = type(self.task)(self.run.schema, Decision(self.task.decision.positive_label))
        head, features = task.head(encoding, False), {WEIGHT_KEY: batch.weights}
        if isinstance(head, SequentialHeadWrapper):
            features[head.input_sequence_mask_key] = targets >= 0
        shape = tf.concat([tf.shape(targets)[: 1 + task.per_step], [len(logits)]], 0)
        constant = tf.broadcast_to(tf.constant(logits, tf.float32), shape)
        constant.set_shape([None] * (1 + task.per_step) + [len(logits)])
        spec = head.create_estimator_spec(features, tf.estimator.ModeKeys.EVAL, constant, targets)
        scored = Scored(targets, batch.weights, spec.predictions, spec.eval_metric_ops)
        metrics = spec.eval_metric_ops | task.metrics(scored, encoding)
        metrics["loss"] = tf.compat.v1.metrics.mean(spec.loss)
        return {BASELINE + name: ops for name, ops in metrics.items()}


def _step_seed(config: tf.estimator.RunConfig) -> tf.Tensor:
    """A seed that a resumed run draws again for the same batch."""
    return tf.stack([tf.constant(config.tf_random_seed << 16, tf.int64), seeds.batch_seed()])

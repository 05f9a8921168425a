"""A run's model_fn: its encoding, then its family's network, then its task's head."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
import tensorflow as tf

from estkit.base import Features, Labels
from estkit.bridge.run_config import LocalConfig
from estkit.pipeline.decisions import decision_of
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.feed import drift
from estkit.pipeline.feed.batches import WEIGHT_KEY
from estkit.pipeline.store.directory import Run
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._scoring import ScoringHook
from estkit.runtime import seeds
from estkit.targets.base import Decision


class Model:
    """Makes the Estimators of a run, with the threshold and the calibration of `tuned` if given."""

    def __init__(self, run: Run, tuned: Decision | None = None) -> None:
        self.run, settings = run, run.settings
        decision = decision_of(settings)
        decision = decision.tuned_as(tuned or decision)
        self.task = TASKS[str(settings.task)](run.schema, decision)
        self.family = FAMILIES[str(settings.model)](self.task)

    @property
    def averages(self) -> bool:
        return self.run.settings.params["average_decay"] is not None

    @property
    def needs_tuning(self) -> bool:
        """Whether its decision is finished on the validation rows, after training."""
        return self.run.settings.threshold == "auto" or bool(self.run.settings.quantiles)

    def watched(self, batches: Iterable[pa.RecordBatch], where: str) -> Iterator[pa.RecordBatch]:
        """Passes new rows on, and warns after the last of what the model is not made for."""
        batches = drift.watched(batches, self.run.schema, self.run.encoding, where)
        return self.family.watched(batches, self.run, where)

    def estimator(
        self,
        config: tf.estimator.RunConfig | None = None,
        start: tf.estimator.WarmStartSettings | None = None,
    ) -> tf.estimator.Estimator:
        """Without a `config`, it runs in this process alone, even in a cluster."""
        config = config or LocalConfig.at(str(self.run.directory))
        return tf.estimator.Estimator(self._model_fn, config=config, warm_start_from=start)

    def head_spec(
        self, features: Features, labels: Labels, mode: str, config: tf.estimator.RunConfig
    ) -> tf.estimator.EstimatorSpec:
        """The spec as the head gives it, without the task's own outputs and metrics."""
        task, encoding = self.task, self.run.encoding
        training = mode == tf.estimator.ModeKeys.TRAIN
        inputs = encoding.expand(features, _step_seed(config) if training else None)
        if WEIGHT_KEY in features:
            inputs.features[WEIGHT_KEY] = features[WEIGHT_KEY]
        targets = None if labels is None else task.targets(labels, encoding)
        head, params = task.head(encoding, training), dict(self.run.settings.params)
        return self.family.spec(inputs, targets, mode, head, params, config)

    def _model_fn(
        self, features: Features, labels: Labels, mode: str, config: tf.estimator.RunConfig
    ) -> tf.estimator.EstimatorSpec:
        spec = self.head_spec(features, labels, mode, config)
        if mode == tf.estimator.ModeKeys.TRAIN:
            return spec
        if mode == tf.estimator.ModeKeys.EVAL:
            return ScoringHook(self.task, self.run.encoding).attach(spec, features, labels)
        outputs = dict(self.task.outputs(spec.predictions, self.run.encoding))
        signature = tf.estimator.export.PredictOutput(outputs)
        return spec._replace(predictions=outputs, export_outputs={"serving_default": signature})


def _step_seed(config: tf.estimator.RunConfig) -> tf.Tensor:
    """A seed that a resumed run draws again for the same batch."""
    return tf.stack([tf.constant(config.tf_random_seed << 16, tf.int64), seeds.batch_seed()])

"""All the scores of a checkpoint on a data set, from one pass of the model over its rows."""

from __future__ import annotations

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple, final

import numpy as np
import tensorflow as tf

from estkit import moving_average, training
from estkit.base import Features
from estkit.bridge.run_config import LocalConfig
from estkit.formats.files import Json
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.datasets import Dataset
from estkit.pipeline.holdout import keys
from estkit.pipeline.model import Model
from estkit.pipeline.scoring.hook import ScoringHook
from estkit.pipeline.scoring.intervals import Interval
from estkit.pipeline.scoring.metrics import CONFUSION
from estkit.pipeline.scoring.outcomes import Outcomes
from estkit.runtime import padding
from estkit.targets.decision import Decision

_BASELINE = "baseline/"
# With this many independent rows, an interval is too narrow to matter.
_MANY_UNITS = 10_000


class Scores(NamedTuple):
    """A metric that is undefined is None. `outcomes` are those of the data set's sample."""

    metrics: Json
    baseline: Json
    confusion: list[list[int]] | None
    outcomes: Outcomes | None
    intervals: dict[str, Interval]


@final
class Scorer:
    """Scores any number of checkpoints with one graph.

    Args:
        final: Whether to give the task's final metrics, the outcomes and the intervals too.
        baseline: Logits that are the same for every row, which are scored beside the model.
    """

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        *,
        final: bool = False,
        baseline: np.ndarray | None = None,
    ) -> None:
        self._model, self._dataset, run = model, dataset, model.run
        sample = dataset.sample.positions if final else None
        self._hook = ScoringHook(model.task, run.encoding, sample)

        def model_fn(
            features: Features, labels: tf.Tensor, mode: str, config: tf.estimator.RunConfig
        ) -> tf.estimator.EstimatorSpec:
            spec = model.head_spec(features, labels, mode, config)
            spec = self._hook.attach(spec, features, labels, final)
            if baseline is None:
                return spec
            constant = _baseline_spec(model, baseline, features, labels)
            ops = constant.eval_metric_ops | {"loss": tf.compat.v1.metrics.mean(constant.loss)}
            return spec._replace(
                eval_metric_ops=spec.eval_metric_ops | {_BASELINE + k: ops[k] for k in ops},
                evaluation_hooks=(*spec.evaluation_hooks, *constant.evaluation_hooks),
            )

        self._evaluator = training.Evaluator(
            tf.estimator.Estimator(model_fn, config=LocalConfig.at(str(run.directory))),
            functools.partial(batches.evaluation_batches, dataset.spool),
        )

    def __call__(self, checkpoint: str, raw_weights: bool = False) -> Scores:
        with weights_of(self._model, checkpoint, raw_weights) as path:
            found = self._evaluator.evaluate(path)
        confusion, outcomes = found.pop(CONFUSION, None), self._hook.outcomes()
        found = finite(found)
        names = [name for name in found if name.startswith(_BASELINE)]
        baseline = {name.removeprefix(_BASELINE): found.pop(name) for name in names}
        examples = {"examples": self._dataset.spool.rows}
        intervals = self._intervals(outcomes) if outcomes else {}
        return Scores(
            found | examples, baseline and baseline | examples, confusion, outcomes, intervals
        )

    def __enter__(self) -> Scorer:
        return self

    def __exit__(self, *exception: object) -> None:
        self._evaluator.close()

    def _intervals(self, outcomes: Outcomes) -> dict[str, Interval]:
        units = keys.numbered(self._dataset.units)
        if len(units) < self._dataset.spool.rows or units.max() >= _MANY_UNITS:
            return {}
        found = outcomes.intervals(units)
        return {name: ends for name, ends in found.items() if ends and np.isfinite(ends).all()}


def finite(scores: Any) -> Any:
    """With None in place of NaN and infinity, which JSON lacks."""
    return tf.nest.map_structure(lambda score: score if math.isfinite(score) else None, scores)


@contextlib.contextmanager
def weights_of(model: Model, checkpoint: str, raw_weights: bool) -> Iterator[str]:
    """The checkpoint or, with `raw_weights`, a copy of it without the moving averages."""
    if not (raw_weights and model.averages):
        yield checkpoint
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield moving_average.raw_checkpoint(checkpoint, scratch)


def _baseline_spec(
    model: Model, logits: np.ndarray, features: Features, labels: tf.Tensor
) -> tf.estimator.EstimatorSpec:
    """Constant logits go through the task's head, so each metric means what it does for a model."""
    # It predicts the commoner class, whatever the model's threshold.
    task = type(model.task)(model.run.schema, Decision(model.task.decision.positive_label))
    encoding, axes = model.run.encoding, 1 + task.per_step
    head = task.head(encoding, False)
    if mask_key := getattr(head, "input_sequence_mask_key", None):
        features = {**features, mask_key: padding.is_present(labels)}
    shape = tf.concat([tf.shape(labels)[:axes], [len(logits)]], 0)
    constant = tf.broadcast_to(tf.constant(logits, tf.float32), shape)
    constant.set_shape([None] * axes + [len(logits)])
    mode, targets = tf.estimator.ModeKeys.EVAL, task.targets(labels, encoding)
    spec = head.create_estimator_spec(features, mode, constant, targets)
    return ScoringHook(task, encoding).attach(spec, features, labels)

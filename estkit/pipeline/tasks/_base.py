"""What every task provides."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit import data
from estkit.heads import Head
from estkit.heads.metrics import MetricOps
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed.batches import WEIGHT_KEY

Outputs = Mapping[str, tf.Tensor]


class Scored(NamedTuple):
    """A batch in EVAL: what the head took, with a weight for each row, and what it gave."""

    targets: tf.Tensor
    weights: tf.Tensor
    predictions: Outputs
    metrics: MetricOps


class Task(abc.ABC):
    """What is predicted. A subclass that `TASKS.add` decorates is a choice for `train(task=...)`.

    Attributes:
        name: Its value of `task`.
        reads: How its label column is read.
        label_spec: The type of a batch of such labels.
        selection_metric: The metric that picks the best checkpoint.
        higher_is_better: That metric's direction.
        headline_metrics: Those that a run's summary shows.
    """

    name: ClassVar[str]
    reads: ClassVar[data.Task]
    label_spec: ClassVar[tf.TypeSpec] = tf.TensorSpec([None], tf.float32)
    selection_metric: ClassVar[str] = "average_loss"
    higher_is_better: ClassVar[bool] = False
    headline_metrics: ClassVar[tuple[str, ...]] = ("average_loss",)

    def __init__(self, schema: data.Schema) -> None:
        assert schema.label is not None
        self.label = schema.label
        self.weight_key = WEIGHT_KEY if schema.weight_column else None

    @property
    def per_step(self) -> bool:
        """Whether each step of a sequence has a label of its own."""
        return self.label.aligned_with is not None

    def strata(self, labels: pa.Array) -> np.ndarray:
        """For each row, a group (from 0) whose share the validation split keeps."""
        return np.zeros(len(labels), np.int64)

    def targets(self, labels: tf.Tensor, encoding: Encoding) -> tf.Tensor:
        """A padded batch of labels, as the head takes it."""
        return labels

    @abc.abstractmethod
    def head(self, encoding: Encoding, training: bool) -> Head:
        """The head, which finds any weights in the feature `weight_key`."""

    def metrics(self, batch: Scored, encoding: Encoding) -> MetricOps:
        """Metrics to add to the head's, or to put in their place."""
        return {}

    def final_metrics(self, batch: Scored) -> MetricOps:
        """As `metrics`, for those that are worth having only at the end of a run."""
        return {}

    @abc.abstractmethod
    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        """The export's outputs, one of them `prediction`, from the head's predictions."""

    def readable(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """One row's outputs, as `predict` writes them."""
        return outputs

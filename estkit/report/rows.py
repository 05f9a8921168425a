"""Runs a checkpoint on rows in memory, such as those whose columns a report has shuffled."""

from __future__ import annotations

import dataclasses
from typing import final

import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns.graph import GraphFunction
from estkit.pipeline.encoding import pad
from estkit.pipeline.feed.rows import label_items
from estkit.pipeline.model import Model
from estkit.pipeline.scoring.outcomes import Outcomes, concatenate

_ROWS, _ROWS_OF_SEQUENCES = 2048, 128


@final
class RowScorer:
    def __init__(self, model: Model, checkpoint: str) -> None:
        self._model, estimator, encoding = model, model.estimator(), model.run.encoding
        self._size = _ROWS_OF_SEQUENCES if encoding.sequences else _ROWS

        def outputs(raw: Features) -> Features:
            tf.compat.v1.train.create_global_step()
            features = pad(encoding.encode(raw), encoding.step_keys)
            mode = tf.estimator.ModeKeys.PREDICT
            return estimator.model_fn(features, None, mode, estimator.config).predictions

        self._outputs = GraphFunction(encoding.specs(), outputs, checkpoint)

    def __call__(self, batch: pa.RecordBatch) -> Outcomes | None:
        """None for a task that gives no outcomes."""
        parts = []
        for start in range(0, len(batch), self._size):
            rows = batch.slice(start, self._size)
            labels = label_items(rows, self._model.run.schema)
            if (part := self._model.task.outcomes(self._outputs(rows), labels)) is None:
                return None
            parts.append(dataclasses.replace(part, rows=part.rows + start))
        return concatenate(parts)

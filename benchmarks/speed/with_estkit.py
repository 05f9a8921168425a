"""estkit's canned Estimators. Clipping and averaging are on, as by default."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

import estkit
import estkit.estimators
from benchmarks.speed import estimator_inputs
from benchmarks.speed.jobs import Clock, Job


def recurrent(
    job: Job, clock: Clock, cell: str, width: int, units: int, compile: bool = False
) -> None:
    columns = [tf.feature_column.sequence_numeric_column("x", width)]
    model = estkit.RNNClassifier(
        columns,
        units=[units],
        cell_type=cell,
        optimizer="Adam",
        config=estimator_inputs.config(),
        compile=compile,
    )
    estimator_inputs.train(model, job, clock)


def table(job: Job, clock: Clock, rows: int, sequence: bool, **params: Any) -> None:
    columns, config = estimator_inputs.table_columns(rows, sequence), estimator_inputs.config()
    if sequence:
        model = estkit.RNNClassifier(columns, units=[64], cell_type="lstm", config=config, **params)
    else:
        model = estkit.DNNClassifier([128, 64], columns, config=config, **params)
    estimator_inputs.train(model, job, clock)


def adult(job: Job, clock: Clock, compile: bool = False, **columns: Any) -> None:
    model = estkit.DNNClassifier(
        [128, 64],
        estimator_inputs.adult_columns(**columns),
        config=estimator_inputs.config(),
        compile=compile,
    )
    estimator_inputs.train(model, job, clock)

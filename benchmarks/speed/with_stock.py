"""The canned Estimators of TensorFlow 2.15."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from benchmarks.speed import estimator_inputs
from benchmarks.speed.jobs import Clock, Job

fc = tf.feature_column


def recurrent(job: Job, clock: Clock, cell: str, width: int, units: int) -> None:
    model = _rnn([fc.sequence_numeric_column("x", width)], cell, units, optimizer="Adam")
    estimator_inputs.train(model, job, clock, sparse=["x"])


def text(
    job: Job, clock: Clock, tables: Any, units: int, classes: int, tags: bool, **_: Any
) -> None:
    columns = [
        fc.embedding_column(fc.sequence_categorical_column_with_identity(key, rows), width, "sqrtn")
        for key, (rows, width) in tables.items()
    ]
    model = _rnn(columns, "lstm", units, optimizer="Adam", n_classes=classes, return_sequences=tags)
    estimator_inputs.train(model, job, clock, sparse=[*tables, "label"] if tags else tables)


def table(job: Job, clock: Clock, rows: int, sequence: bool) -> None:
    columns = estimator_inputs.table_columns(rows, sequence)
    if sequence:
        model = _rnn(columns, "lstm", 64)
    else:
        model = tf.estimator.DNNClassifier([128, 64], columns, config=estimator_inputs.config())
    estimator_inputs.train(model, job, clock)


def adult(job: Job, clock: Clock, **columns: Any) -> None:
    model = tf.estimator.DNNClassifier(
        [128, 64], estimator_inputs.adult_columns(**columns), config=estimator_inputs.config()
    )
    estimator_inputs.train(model, job, clock)


def _rnn(columns: list[Any], cell: str, units: int, **options: Any) -> Any:
    # A plain number of units picks Keras's whole-layer LSTM or GRU over its loop of cells.
    return tf.estimator.experimental.RNNClassifier(
        columns, units=units, cell_type=cell, config=estimator_inputs.config(), **options
    )

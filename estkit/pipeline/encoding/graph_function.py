"""Runs ops outside an Estimator, on Arrow batches."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, final

import pyarrow as pa
import tensorflow as tf

from estkit.arrays import from_arrow
from estkit.base import Features


@final
class GraphFunction:
    """Runs a function of raw tensors on Arrow batches, whether or not eager execution is on.

    If the function makes variables, they get their values from `checkpoint`.
    """

    def __init__(
        self,
        specs: Mapping[str, tf.TypeSpec],
        function: Callable[[Features], Any],
        checkpoint: str | None = None,
    ) -> None:
        self._specs = specs
        with tf.Graph().as_default():
            self._inputs = {name: _placeholder(spec) for name, spec in specs.items()}
            self._outputs = function(self._inputs)
            # Made before any run, as it changes the ops that it groups.
            fill_tables = tf.compat.v1.tables_initializer()
            self._session = tf.compat.v1.Session()
            if checkpoint:
                tf.compat.v1.train.Saver().restore(self._session, checkpoint)
            self._session.run(fill_tables)

    @property
    def output_specs(self) -> dict[str, tf.TypeSpec]:
        """For a function that returns a dict."""
        return {key: tf.type_spec_from_value(value) for key, value in self._outputs.items()}

    def __call__(self, batch: pa.RecordBatch) -> Any:
        feeds = {
            self._inputs[name]: from_arrow(batch[name], spec) for name, spec in self._specs.items()
        }
        return self._session.run(self._outputs, feeds)


def _placeholder(spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.RaggedTensorSpec):
        return tf.compat.v1.placeholder(spec.dtype, spec.shape)
    return tf.RaggedTensor.from_row_splits(
        tf.compat.v1.placeholder(spec.dtype, spec.shape[1:]),
        tf.compat.v1.placeholder(tf.int64, [None]),
        validate=False,
    )

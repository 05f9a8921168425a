"""The input layers and the wide part, for the feature columns of a `ModelInputs`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from estkit.base import FeatureColumn
from estkit.bridge import column_types
from estkit.columns.encoder import ModelInputs
from estkit.layers.categorical import base_column, is_sequence
from estkit.layers.inputs import in_order
from estkit.pipeline.onnx_graph.translation import Weights


def context(inputs: ModelInputs, scope: str, weights: Weights) -> tf.Tensor | None:
    """[batch, width], if the model in `scope` has any such columns."""
    if not inputs.context_columns:
        return None
    return _side_by_side(inputs, inputs.context_columns, scope, "input_layer", weights)


def steps(inputs: ModelInputs, scope: str, weights: Weights) -> tf.Tensor:
    """[batch, time, width]"""
    return _side_by_side(inputs, inputs.sequence_columns, scope, "sequence_input_layer", weights)


def wide_logits(inputs: ModelInputs, weights: Weights) -> tf.Tensor:
    """[batch, logits_dimension]"""
    terms = [
        _rows(weights(f"linear/linear_model/{column.name}/weights"), _feature(inputs, column))
        * inputs.features[column.weight_feature_key][:, None]
        for column in in_order(inputs.linear_columns)
    ]
    return functools.reduce(tf.add, terms) + weights("linear/linear_model/bias_weights")


def _side_by_side(
    inputs: ModelInputs, columns: Sequence[FeatureColumn], scope: str, layer: str, weights: Weights
) -> tf.Tensor:
    parts = []
    for column in in_order(columns):
        values = _feature(inputs, column)
        if isinstance(column, column_types.Embeddings):
            name = f"{scope}/input_from_feature_columns/{layer}/{column.name}/embedding_weights"
            values = _embedded(weights(name), values, per_step=is_sequence(column))
        parts.append(values)
    return tf.concat(parts, -1)


def _feature(inputs: ModelInputs, column: FeatureColumn) -> tf.Tensor:
    return inputs.features[base_column(column).key]


def _embedded(table: np.ndarray, ids: tf.Tensor, per_step: bool) -> tf.Tensor:
    """The ids of a row, or of a step, are summed and divided by the root of their number."""
    rows = _rows(table, ids)
    if ids.shape.rank == 1 + per_step:
        return rows
    counts = tf.reduce_sum(tf.cast(ids >= 0, tf.float32), -1, keepdims=True)
    return tf.reduce_sum(rows, -2) / tf.sqrt(tf.maximum(counts, 1.0))


def _rows(table: np.ndarray, ids: tf.Tensor) -> tf.Tensor:
    """In ONNX an index of -1, which is padding or an unseen value, gives the last row."""
    return tf.gather(np.pad(table, [[0, 1], [0, 0]]), ids)

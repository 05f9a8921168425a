"""The linear model: the wide half of wide and deep."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow as tf

from estkit.base import FeatureColumn, Features
from estkit.bridge import column_types
from estkit.errors import UsageError
from estkit.layers import bags, inputs
from estkit.layers.categorical import categorical_ids, is_sequence
from estkit.runtime import padding

v1 = tf.compat.v1


def linear_model(
    features: Features,
    feature_columns: Iterable[FeatureColumn],
    units: int,
    *,
    lengths: tf.Tensor | None = None,
    steps: tf.Tensor | None = None,
    name: str = "linear_model",
) -> tf.Tensor:
    """A weighted sum of the columns, [batch, units], with weights that start at zero.

    A sequence column counts as the bag of its ids up to `lengths`. With `steps` the result is
    [batch, steps, units], and a sequence column adds each id to its own step alone.
    """
    terms = []
    per_step = steps is not None
    with v1.variable_scope(name):
        for column in inputs.in_order(feature_columns):
            with inputs.column_scope(column):
                if not is_sequence(column):
                    term = _term(column, features, units)
                    terms.append(term[:, None] if per_step else term)
                elif isinstance(column, column_types.Categorical):
                    term = _term(column, features, units, per_step, lengths)
                    terms.append(padding.extend_with_zeros(term, steps) if per_step else term)
                else:
                    raise UsageError(
                        f"{column.name!r} cannot be a linear column. Of the sequence columns, "
                        "only sequence_categorical_column_with_* can."
                    )
        bias = _zeros("bias_weights", [units])
        if per_step:
            return sum(terms, tf.zeros([steps, units]) + bias)
        return tf.nn.bias_add(tf.add_n(terms), bias)


def _term(
    column: FeatureColumn,
    features: Features,
    units: int,
    per_step: bool = False,
    lengths: tf.Tensor | None = None,
) -> tf.Tensor:
    if isinstance(column, column_types.Categorical):
        found = bags.collect(categorical_ids(column, features), per_step, lengths)
        return bags.combine(_zeros("weights", [column.num_buckets, units]), found, "sum")
    values = inputs.column_values(column, features)
    return tf.matmul(values, _zeros("weights", [values.shape[1], units]))


def _zeros(name: str, shape: list[int]) -> tf.Variable:
    return v1.get_variable(name, shape, initializer=v1.zeros_initializer(), use_resource=True)

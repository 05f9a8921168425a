"""Serving input receivers that follow from feature columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estkit.base import Feature, FeatureColumn
from estkit.bridge import column_types
from estkit.errors import UsageError
from estkit.layers.categorical import base_column, is_sequence
from estkit.runtime import padding

ReceiverFn = Callable[[], tf.estimator.export.ServingInputReceiver]
# How to parse each feature: a tf.io.FixedLenFeature, a tf.io.VarLenFeature or the like.
ParseSpec = Mapping[str, object]


class _Input(NamedTuple):
    spec: tf.TensorSpec
    to_feature: Callable[[tf.Tensor], Feature]


def raw_receiver_fn(
    feature_columns: Iterable[FeatureColumn] = (),
    *,
    features: Mapping[str, tf.TypeSpec | Feature | np.ndarray] | None = None,
) -> ReceiverFn:
    """A receiver with one dense, named input for each feature.

    Short sequences are padded, and missing values are marked, with "", -1 or NaN. A canned
    model that was trained on zero padding takes that too.

    A numeric input is `[batch, *shape]`, and a sequence adds a time axis. A categorical one may
    have any rank; fixing it to `[batch]` in `features` is faster. A sequence of integers in
    `features` is padded with -1, so where -1 is data, pass a `sequence_numeric_column` instead.

    Args:
        feature_columns: All the model's columns.
        features: Inputs that no column describes, such as an id to forward, as specs or as a
            sample batch. They take precedence over columns with the same key.

    >>> words = tf.feature_column.sequence_categorical_column_with_hash_bucket("words", 100)
    >>> with tf.Graph().as_default():
    ...     raw_receiver_fn([words])().receiver_tensors["words"].shape
    TensorShape([None, None])
    """
    columns = _checked(feature_columns)
    inputs = {
        key: _column_input(column, parsing)
        for column in sorted(columns, key=_generality)
        for key, parsing in _own_spec(column).items()
    }
    inputs |= {key: _sample_input(sample) for key, sample in (features or {}).items()}
    _require_any(inputs)

    def receiver_fn() -> tf.estimator.export.ServingInputReceiver:
        fed = {
            key: tf.compat.v1.placeholder(spec.dtype, spec.shape, name="input")
            for key, (spec, _) in inputs.items()
        }
        converted = {key: inputs[key].to_feature(tensor) for key, tensor in fed.items()}
        for column in filter(None, map(_weighted, columns)):
            # Sparse weights pair with ids by position, so a missing id must take its weight along.
            ids = converted.get(getattr(base_column(column), "key", ""))
            key = column.weight_feature_key
            if isinstance(ids, tf.SparseTensor) and isinstance(converted[key], tf.SparseTensor):
                weights = padding.to_padded(converted[key], value=0)
                converted[key] = ids.with_values(tf.gather_nd(weights, ids.indices))
        return tf.estimator.export.ServingInputReceiver(converted, fed)

    return receiver_fn


def example_receiver_fn(
    feature_columns: Iterable[FeatureColumn] = (), *, parse_spec: ParseSpec | None = None
) -> ReceiverFn:
    """A receiver of serialised `tf.train.Example`s. `parse_spec` adds or overrides features."""
    spec = _parse_spec(_checked(feature_columns)) | dict(parse_spec or {})
    _require_any(spec)
    return tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)


def sequence_example_receiver_fn(
    feature_columns: Iterable[FeatureColumn], *, parse_spec: ParseSpec | None = None
) -> ReceiverFn:
    """A receiver of serialised `tf.train.SequenceExample`s.

    Sequence columns read the feature lists. The other columns, and `parse_spec`, read the context.
    """
    columns = _checked(feature_columns)
    lists = _parse_spec([column for column in columns if is_sequence(column)])
    context = _parse_spec([column for column in columns if not is_sequence(column)])
    context = {key: context[key] for key in context if key not in lists} | dict(parse_spec or {})
    _require_any(context | lists)

    def receiver_fn() -> tf.estimator.export.ServingInputReceiver:
        examples = tf.compat.v1.placeholder(tf.string, [None], name="input_example_tensor")
        fixed, sequences, _ = tf.io.parse_sequence_example(examples, context, lists)
        return tf.estimator.export.ServingInputReceiver(fixed | sequences, {"examples": examples})

    return receiver_fn


def _checked(feature_columns: Iterable[FeatureColumn]) -> list[FeatureColumn]:
    columns = (
        [feature_columns]
        if isinstance(feature_columns, column_types.ALL)
        else list(feature_columns)
    )
    for column in columns:
        if not isinstance(column, column_types.ALL):
            raise UsageError(
                f"feature_columns holds {column!r}, which is not a feature column. "
                "Pass a dict of features by keyword."
            )
    return columns


def _require_any(inputs: Mapping[str, Any]) -> None:
    if not inputs:
        raise UsageError("A receiver needs at least one input. Pass the model's feature columns.")


def _parse_spec(columns: list[FeatureColumn]) -> dict[str, Any]:
    spec: dict[str, Any] = {}
    for column in columns:
        for key, parsing in _own_spec(column).items():
            if spec.setdefault(key, parsing) != parsing:
                raise UsageError(
                    f"Two columns parse feature {key!r} differently: {spec[key]} and {parsing}. "
                    "Copy the feature to a second key, or use raw_receiver_fn."
                )
    return spec


def _own_spec(column: FeatureColumn) -> dict[str, Any]:
    # A shared embedding from tf.compat.v1 has no spec of its own.
    source = column.categorical_column if isinstance(column, column_types.Embeddings) else column
    return source.parse_example_spec


def _generality(column: FeatureColumn) -> tuple[bool, bool, bool]:
    """A sort key. Of several columns with one feature, the most general decides its input."""
    is_numeric = isinstance(column, column_types.Numeric | column_types.Bucketized)
    return is_sequence(column), bool(_weighted(column)), not is_numeric


def _weighted(column: FeatureColumn) -> FeatureColumn | None:
    """The weighted column that this is or wraps, if any."""
    if column is None or isinstance(column, column_types.Weighted):
        return column
    return _weighted(getattr(column, "categorical_column", None))


def _column_input(column: FeatureColumn, parsing: Any) -> _Input:
    if isinstance(column, column_types.SequenceNumeric):
        # Floats even for a column of integers, where -1 is a value like any other.
        return _Input(
            tf.TensorSpec([None, None, *_unless_scalar(column.shape)], tf.float32),
            lambda steps: tf.cast(padding.to_sparse(steps), column.dtype),
        )
    if is_sequence(column):
        return _Input(tf.TensorSpec([None, None], parsing.dtype), padding.to_sparse)
    if isinstance(parsing, tf.io.FixedLenFeature):
        return _Input(
            tf.TensorSpec([None, *_unless_scalar(parsing.shape)], parsing.dtype),
            lambda values: tf.reshape(values, [-1, *parsing.shape]),
        )
    # A categorical column does not say whether a row holds one value or a list: take either.
    any_rank = tf.TensorSpec(None, parsing.dtype)
    if _weighted(column):
        return _Input(any_rank, lambda values: padding.to_sparse(_as_lists(values)))
    return _Input(any_rank, _as_lists)


def _unless_scalar(shape: Iterable[int]) -> list[int]:
    return [] if list(shape) == [1] else list(shape)


def _as_lists(values: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(values)
    return tf.reshape(values, [shape[0], tf.reduce_prod(shape[1:])])


def _sample_input(sample: Any) -> _Input:
    if not isinstance(sample, tf.TypeSpec):
        sample = tf.type_spec_from_value(sample if tf.is_tensor(sample) else np.asarray(sample))
    if isinstance(sample, tf.TensorSpec):
        return _Input(tf.TensorSpec([None, *sample.shape[1:]], sample.dtype), lambda dense: dense)
    spec = tf.TensorSpec([None, None, *sample.shape[2:]], sample.dtype)
    if isinstance(sample, tf.SparseTensorSpec):
        return _Input(spec, padding.to_sparse)
    return _Input(spec, padding.to_ragged)

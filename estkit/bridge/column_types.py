"""The classes behind `tf.feature_column`, and the parts of them that have no public name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.feature_column import feature_column_v2, sequence_feature_column
from tensorflow.python.feature_column.feature_column import _SharedEmbeddingColumn

Column = Any

Numeric = feature_column_v2.NumericColumn
Bucketized = feature_column_v2.BucketizedColumn
Indicator = feature_column_v2.IndicatorColumn
Embeddings = (
    feature_column_v2.EmbeddingColumn,
    feature_column_v2.SharedEmbeddingColumn,
    _SharedEmbeddingColumn,
)
Dense = feature_column_v2.DenseColumn

Identity = feature_column_v2.IdentityCategoricalColumn
Hashed = feature_column_v2.HashedCategoricalColumn
VocabularyList = feature_column_v2.VocabularyListCategoricalColumn
VocabularyFile = feature_column_v2.VocabularyFileCategoricalColumn
Weighted = feature_column_v2.WeightedCategoricalColumn
Crossed = feature_column_v2.CrossedColumn
Categorical = feature_column_v2.CategoricalColumn

SequenceCategorical = feature_column_v2.SequenceCategoricalColumn
SequenceNumeric = sequence_feature_column.SequenceNumericColumn

ALL = (Dense, Categorical, SequenceNumeric, *Embeddings)


class Table(NamedTuple):
    """What an embedding column says about its table."""

    shared_name: str | None
    dimension: int
    initializer: Any
    trainable: bool
    checkpoint: str | None
    name_in_checkpoint: str | None


def table_of(column: Column) -> Table:
    """Reads any of the `Embeddings`."""
    if isinstance(column, feature_column_v2.SharedEmbeddingColumn):
        shared = column.shared_embedding_column_creator
        return Table(
            shared._name,
            shared.dimension,
            shared._initializer,
            shared._trainable,
            shared._ckpt_to_load_from,
            shared._tensor_name_in_ckpt,
        )
    return Table(
        getattr(column, "shared_embedding_collection_name", None),
        column.dimension,
        column.initializer,
        column.trainable,
        column.ckpt_to_load_from,
        column.tensor_name_in_ckpt,
    )


def own_sparse_ids(
    column: Column, features: Mapping[str, Any]
) -> tuple[tf.SparseTensor, tf.SparseTensor | None]:
    """The ids and weights that a categorical column computes for itself."""
    return column.get_sparse_tensors(
        feature_column_v2.FeatureTransformationCache(dict(features)), None
    )


def own_dense_tensor(column: Column, features: Mapping[str, Any]) -> tf.Tensor:
    """The values that a dense column of a third party's class computes for itself."""
    state = _State()
    column.create_state(state)
    return column.get_dense_tensor(
        feature_column_v2.FeatureTransformationCache(dict(features)), state
    )


class _State(feature_column_v2.StateManager):
    """Keeps one column's variables in the current variable scope."""

    def __init__(self) -> None:
        self._held: dict[str, Any] = {}

    def create_variable(self, feature_column: Column, name: str, shape: Any, **options: Any) -> Any:
        self._held[name] = tf.compat.v1.get_variable(name, shape, **options)
        return self._held[name]

    def add_resource(self, feature_column: Column, name: str, resource: Any) -> None:
        self._held[name] = resource

    def has_resource(self, feature_column: Column, name: str) -> bool:
        return name in self._held

    def get_resource(self, feature_column: Column, name: str) -> Any:
        return self._held[name]

    get_variable = get_resource

"""The classes behind `tf.feature_column`, and the parts of them that have no public name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.feature_column import feature_column as _v1
from tensorflow.python.feature_column import feature_column_v2 as _v2
from tensorflow.python.feature_column import sequence_feature_column as _sequence

Column = Any

Numeric = _v2.NumericColumn
Bucketized = _v2.BucketizedColumn
Indicator = _v2.IndicatorColumn
Embeddings = (_v2.EmbeddingColumn, _v2.SharedEmbeddingColumn, _v1._SharedEmbeddingColumn)
Dense = _v2.DenseColumn

Identity = _v2.IdentityCategoricalColumn
Hashed = _v2.HashedCategoricalColumn
VocabularyList = _v2.VocabularyListCategoricalColumn
VocabularyFile = _v2.VocabularyFileCategoricalColumn
Weighted = _v2.WeightedCategoricalColumn
Crossed = _v2.CrossedColumn
Categorical = _v2.CategoricalColumn

SequenceCategorical = _v2.SequenceCategoricalColumn
SequenceNumeric = _sequence.SequenceNumericColumn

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
    if isinstance(column, _v2.SharedEmbeddingColumn):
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
    return column.get_sparse_tensors(_v2.FeatureTransformationCache(dict(features)), None)


def own_dense_tensor(column: Column, features: Mapping[str, Any]) -> tf.Tensor:
    """The values that a dense column of a third party's class computes for itself."""
    state = _State()
    column.create_state(state)
    return column.get_dense_tensor(_v2.FeatureTransformationCache(dict(features)), state)


class _State(_v2.StateManager):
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

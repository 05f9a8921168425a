"""Rows of Python values in, serialised Examples out, for exports that parse them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from estkit.export.rows import Field, Row

# For each parsing op: its input that holds keys, the attribute with their types, and whether
# they name feature lists.
_KEYS = {
    "ParseExampleV2": [
        (2, "sparse_types", False),
        (3, "Tdense", False),
        (4, "ragged_value_types", False),
    ],
    "ParseSequenceExampleV2": [
        (2, "context_sparse_types", False),
        (3, "Tcontext_dense", False),
        (4, "context_ragged_value_types", False),
        (5, "feature_list_sparse_types", True),
        (6, "feature_list_dense_types", True),
        (7, "feature_list_ragged_value_types", True),
    ],
}
_LIST_NAMES = {"O": "bytes_list", "f": "float_list", "i": "int64_list"}


def parsers_of(serialized: tf.Tensor) -> list[tf.Operation]:
    return [op for op in serialized.consumers() if op.type in _KEYS]


class ExampleWriter:
    """Writes the features that `parsers` read."""

    def __init__(self, parsers: Sequence[tf.Operation]) -> None:
        self._context: list[Field] = []
        self._lists: list[Field] = []
        for op in parsers:
            for position, attribute, is_list in _KEYS[op.type]:
                keys = tf.get_static_value(op.inputs[position])
                for key, dtype in zip(keys, op.get_attr(attribute), strict=True):
                    field = Field(key.decode(), dtype.as_numpy_dtype, None)
                    (self._lists if is_list else self._context).append(field)
        self.names = frozenset(field.name for field in self._context + self._lists)

    def batch(self, rows: Sequence[Row], first_index: int) -> np.ndarray:
        written = [self._serialized(row, index) for index, row in enumerate(rows, first_index)]
        return np.array(written, object)

    def _serialized(self, row: Row, index: int) -> bytes:
        # With no feature lists, a SequenceExample is byte for byte an Example.
        example = tf.train.SequenceExample()
        for field in self._context:
            if flat := field.read(row, index, field.flattened):
                _fill(example.context.feature[field.name], field, flat)
        for field in self._lists:
            features = example.feature_lists.feature_list[field.name].feature
            for step in field.read(row, index, field.steps):
                _fill(features.add(), field, step)
        return example.SerializeToString()


def guessed(rows: Sequence[Row]) -> np.ndarray:
    """Serialised Examples for a graph with no visible parser, typed by their values."""
    examples = [tf.train.Example() for _ in rows]
    for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
        for key, value in row.items():
            types = set(map(type, value if isinstance(value, list) else [value]))
            dtype = object if types & {str, bytes} else np.float32 if float in types else np.int64
            field = Field(key, dtype, None)
            if flat := field.read(row, index, field.flattened):
                _fill(example.features.feature[key], field, flat)
    return np.array([example.SerializeToString() for example in examples], object)


def _fill(feature: tf.train.Feature, field: Field, flat: list[Any]) -> None:
    getattr(feature, _LIST_NAMES[field.dtype.kind]).value.extend(flat)

"""`tf.contrib.lookup`'s tables, where their arguments differ from TensorFlow's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

from estkit.bridge.contrib_parts import lookup_ops

Mapping: TypeAlias = tf.Tensor | Sequence[str] | Sequence[int]
Table: TypeAlias = lookup_ops.LookupInterface


class HashTable(tf.compat.v1.lookup.StaticHashTable):
    """A table that is filled once. Its `init` op fills it."""

    def __init__(
        self,
        initializer: lookup_ops.TableInitializerBase,
        default_value: object,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(initializer, default_value, name or shared_name)

    @property
    def init(self) -> tf.Operation:
        return self.initializer


def index_table_from_tensor(
    mapping: Mapping,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: lookup_ops.HasherSpec = lookup_ops.FastHashSpec,
    dtype: tf.DType = tf.string,
    name: str | None = None,
) -> Table:
    """A table from each value of `mapping` to its position."""
    return lookup_ops.index_table_from_tensor(
        mapping, num_oov_buckets, default_value, hasher_spec, dtype, name
    )


def index_to_string_table_from_tensor(
    mapping: Mapping, default_value: str = "UNK", name: str | None = None
) -> Table:
    """A table from each position in `mapping` to its string."""
    return lookup_ops.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index(
    tensor: tf.Tensor, mapping: Mapping, default_value: int = -1, name: str | None = None
) -> tf.Tensor:
    """The strings' positions in `mapping`."""
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: tf.Tensor, mapping: Mapping, default_value: str = "UNK", name: str | None = None
) -> tf.Tensor:
    """The strings at these positions in `mapping`."""
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)

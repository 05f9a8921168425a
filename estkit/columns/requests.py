"""Reads a request in the graph. Columns that are read alike are stacked, so that it stays small."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping

import tensorflow as tf

from estkit.base import Feature
from estkit.columns import graph
from estkit.columns.base import Column, kind_of
from estkit.columns.normalization import normalize
from estkit.formats import limits
from estkit.runtime import padding
from estkit.runtime.checks import checked


def read_request(columns: Iterable[Column], fed: Mapping[str, tf.Tensor]) -> dict[str, Feature]:
    """The values that `read_typed` would give, with ragged tensors for lists."""
    groups = _groups(columns)
    blocks = {key: tf.stack([fed[name] for name in names], 1) for key, names in groups.items()}
    if texts := [key for key, block in blocks.items() if block.dtype == tf.string]:
        sized = [_within_field_limit(blocks[key], groups[key]) for key in texts]
        blocks |= zip(texts, normalize(sized), strict=True)
    found: dict[str, Feature] = {}
    for key, names in groups.items():
        kind = kind_of(key)
        read = graph.unstack(kind.read_request(_unmarked(key, blocks[key]), names))
        for name, values in zip(names, read, strict=True):
            found[name] = _without_padding(values, fed[name], name) if kind.is_list else values
    return found


def read_onnx(columns: Iterable[Column], fed: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Each column's `encoder_input`, in ops that ONNX has. Lists keep their padding."""
    found: dict[str, tf.Tensor] = {}
    for key, names in _groups(columns).items():
        block = tf.stack([fed[name] for name in names], 1)
        found |= zip(names, kind_of(key).read_onnx(_unmarked(key, block), names), strict=True)
    return found


def _groups(columns: Iterable[Column]) -> dict[Column, list[str]]:
    """The names of the columns, under one that has their ways of reading. Lists stay apart."""
    groups = collections.defaultdict(list)
    for column in columns:
        name = column.name if kind_of(column).is_list else ""
        alike = dataclasses.replace(column, name=name, missing=0, note="", decimal=None, unit=None)
        groups[alike].append(column.name)
    return groups


def _unmarked(column: Column, block: tf.Tensor) -> tf.Tensor:
    are_tokens = kind_of(column).is_list and block.dtype == tf.string
    return block if are_tokens else graph.without_markers(block, column.missing_values)


def _within_field_limit(block: tf.Tensor, names: list[str]) -> tf.Tensor:
    sizes = tf.strings.length(block)
    problem = f"bytes exceed the limit of {limits.FIELD_BYTES:,} a field."
    return graph.check_cells(block, sizes > limits.FIELD_BYTES, names, problem, shown=sizes)


def _without_padding(steps: tf.Tensor, fed: tf.Tensor, name: str) -> tf.RaggedTensor:
    """By the lengths in `fed`, since reading may have made a last step look like padding."""
    problem = f"{name!r} exceeds the limit of {limits.SEQUENCE_STEPS:,} steps."
    rows = padding.to_ragged(checked(fed, tf.shape(fed)[1] <= limits.SEQUENCE_STEPS, problem))
    kept = tf.gather_nd(steps, tf.where(tf.sequence_mask(rows.row_lengths(), tf.shape(fed)[1])))
    return rows.with_values(tf.ensure_shape(kept, rows.values.shape))

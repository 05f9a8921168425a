"""Reads each kind of column. Those that are read alike are stacked, so the graph stays small."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from estkit import padding
from estkit.base import Feature
from estkit.data import Column, Kind, limits
from estkit.data.values import numbers, strings
from estkit.layers.tables import lookup
from estkit.pipeline.requests.dates import read_dates
from estkit.pipeline.requests.refusals import refusing
from estkit.pipeline.requests.spelling import spell
from estkit.runtime.checks import checked

# From a [columns, batch] block of values, and the columns, to the block as it is read.
_Reader = Callable[[tf.Tensor, Sequence[Column]], tf.Tensor]


def read_request(columns: Sequence[Column], fed: Mapping[str, tf.Tensor]) -> dict[str, Feature]:
    """The values that `read_typed` would give, with ragged tensors for lists."""
    groups = collections.defaultdict(list)
    for column in columns:
        own = column.name if column.kind not in _SINGLE_VALUES else None
        groups[column.kind, own, column.codes, column.date_order, column.first_year].append(column)
    blocks = {
        key: tf.stack([fed[column.name] for column in group]) for key, group in groups.items()
    }

    if texts := [key for key, block in blocks.items() if block.dtype == tf.string]:
        sized = [_within_field_limit(blocks[key], groups[key]) for key in texts]
        blocks |= zip(texts, spell(sized), strict=True)
    found: dict[str, Feature] = {}
    for key, group in groups.items():
        if reader := _SINGLE_VALUES.get(key[0]):
            values = tf.unstack(reader(blocks[key], group), len(group))
        else:
            values = [_list(blocks[key], group)]
        found |= dict(zip((column.name for column in group), values, strict=True))
    return found


def _within_field_limit(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    sizes = tf.strings.length(block)
    problem = f"bytes exceed the limit of {limits.FIELD_BYTES:,} a field."
    return refusing(block, sizes > limits.FIELD_BYTES, columns, problem, shown=sizes)


def _numbers(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    problem = f"is infinite or beyond {numbers.LARGEST:.1e}. Send NaN if it is unknown."
    return refusing(block, tf.abs(block) > numbers.LARGEST, columns, problem)


def _text(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    return _replace(block, dict.fromkeys(strings.MISSING_MARKERS, ""))


def _categories(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    block = _replace(block, strings.CATEGORY_SPELLINGS)
    return (
        tf.strings.regex_replace(block, *strings.CODE_RULE)
        if columns[0].codes == "plain"
        else block
    )


def _dates(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    return read_dates(_text(block, columns), columns)


def _list(block: tf.Tensor, columns: Sequence[Column]) -> tf.RaggedTensor:
    values = tf.squeeze(block if block.dtype == tf.string else _numbers(block, columns), 0)
    problem = f"{columns[0].name!r} exceeds the limit of {limits.SEQUENCE_STEPS:,} steps."
    return padding.to_ragged(checked(values, tf.shape(values)[1] <= limits.SEQUENCE_STEPS, problem))


def _replace(values: tf.Tensor, replacements: Mapping[str, str]) -> tf.Tensor:
    index = lookup(list(replacements))(values)
    return tf.where(index < 0, values, tf.gather(list(replacements.values()), tf.maximum(index, 0)))


_SINGLE_VALUES: dict[Kind, _Reader] = {
    Kind.NUMBER: _numbers,
    Kind.TEXT: _text,
    Kind.CATEGORY: _categories,
    Kind.DATE: _dates,
}

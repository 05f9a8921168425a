"""Reads each kind of column. Those that are read alike are stacked, so the graph stays small."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from estkit import padding
from estkit.base import Feature
from estkit.data import Column, Kind, limits
from estkit.data.values import lists, numbers, strings
from estkit.layers.tables import lookup
from estkit.padded import LAST_GAP
from estkit.pipeline.requests.dates import read_dates
from estkit.pipeline.requests.refusals import refusing
from estkit.pipeline.requests.spelling import spell
from estkit.runtime.checks import checked

# From a [columns, batch] block of values, and the columns, to the block as it is read.
_Reader = Callable[[tf.Tensor, Sequence[Column]], tf.Tensor]


def read_request(
    columns: Sequence[Column], fed: Mapping[str, tf.Tensor], is_long: bool = False
) -> dict[str, Feature]:
    """The values that `read_typed` would give, with ragged tensors for lists."""
    groups = collections.defaultdict(list)
    for column in columns:
        own = column.name if column.kind not in _SINGLE_VALUES else ""
        groups[dataclasses.replace(column, name=own, missing=0, note="", decimal=None)].append(
            column
        )
    blocks = {
        key: tf.stack([fed[column.name] for column in group]) for key, group in groups.items()
    }

    if texts := [key for key, block in blocks.items() if block.dtype == tf.string]:
        sized = [_within_field_limit(blocks[key], groups[key]) for key in texts]
        blocks |= zip(texts, spell(sized), strict=True)
    found: dict[str, Feature] = {}
    for key, group in groups.items():
        if reader := _SINGLE_VALUES.get(key.kind):
            values = tf.unstack(reader(blocks[key], group), len(group))
        else:
            values = [_list(blocks[key], group, fed[key.name], is_long)]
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
    if columns[0].codes == "plain":
        block = tf.strings.regex_replace(block, *strings.CODE_RULE)
    return _replace(block, strings.boolean_synonyms(columns[0].booleans))


def _dates(block: tf.Tensor, columns: Sequence[Column]) -> tf.Tensor:
    return read_dates(_text(block, columns), columns)


def _list(
    block: tf.Tensor, columns: Sequence[Column], fed: tf.Tensor, is_long: bool
) -> tf.RaggedTensor:
    problem = f"{columns[0].name!r} exceeds the limit of {limits.SEQUENCE_STEPS:,} steps."
    fed = checked(fed, tf.shape(fed)[1] <= limits.SEQUENCE_STEPS, problem)
    if block.dtype == tf.string:
        steps = tf.squeeze(block, 0)
        steps = _replace(_categories(steps, columns), {"": lists.GAP}) if is_long else steps
    else:
        steps = tf.squeeze(_numbers(block, columns), 0)
        steps = tf.where(tf.equal(steps, LAST_GAP["f"]), tf.constant(np.nan, steps.dtype), steps)
    # Spelling must not turn a last step into padding.
    rows = padding.to_ragged(fed)
    kept = tf.gather_nd(steps, tf.where(tf.sequence_mask(rows.row_lengths(), tf.shape(fed)[1])))
    return rows.with_values(tf.ensure_shape(kept, rows.values.shape))


def _replace(values: tf.Tensor, replacements: Mapping[str, str]) -> tf.Tensor:
    if not replacements:
        return values
    index = lookup(list(replacements))(values)
    return tf.where(index < 0, values, tf.gather(list(replacements.values()), tf.maximum(index, 0)))


_SINGLE_VALUES: dict[Kind, _Reader] = {
    Kind.NUMBER: _numbers,
    Kind.TEXT: _text,
    Kind.CATEGORY: _categories,
    Kind.DATE: _dates,
}

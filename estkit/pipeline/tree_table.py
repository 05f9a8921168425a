"""The encoded columns as trees read them: a number's rank, a category's id, a list's summary."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.base import Features
from estkit.columns.category.encoder import CategoryEncoder
from estkit.columns.encoder import ModelInputs
from estkit.columns.number.encoder import NumberEncoder, number_keys
from estkit.columns.series.encoder import SeriesEncoder
from estkit.columns.sets.encoder import SetEncoder
from estkit.layers.trees import Forest
from estkit.pipeline.encoding import Encoding


def table(encoding: Encoding, encoded: Features) -> tf.Tensor:
    """[batch, columns]. A missing number is NaN, and an unseen category -1."""
    blocks = []
    for encoder in encoding.encoders:
        if isinstance(encoder, NumberEncoder):
            blocks.append(_positions(encoder, encoded))
        elif isinstance(encoder, CategoryEncoder):
            blocks.append(tf.cast(encoded["categories"], tf.float32))
        elif isinstance(encoder, SeriesEncoder | SetEncoder):
            encoder.expand(encoded, summed_up := ModelInputs(), None)
            blocks += summed_up.features.values()
    return tf.concat(blocks, 1)


def _positions(encoder: NumberEncoder, encoded: Features) -> tf.Tensor:
    """A column that was never missing in training keeps the median in place of a gap."""
    positions, count, flagged = encoded["positions"], len(encoder.edges), encoder.sometimes_missing
    if not flagged:
        return positions
    flags = np.zeros(count, np.int32)
    flags[flagged] = count + np.arange(len(flagged))
    is_missing = (tf.gather(encoded["numbers"], flags, axis=1) > 0) & (flags > 0)
    return tf.where(is_missing, np.float32(np.nan), positions)


class _Column(NamedTuple):
    """`edges` are those of a number, and None for a category."""

    key: tuple[str, int]
    edges: list[float] | None


def _columns(encoding: Encoding) -> Iterator[_Column]:
    """Those before the lists' summaries and the sets' flags."""
    for encoder in encoding.encoders:
        if isinstance(encoder, NumberEncoder):
            yield from map(_Column, number_keys(encoder.parts), encoder.edges)
        elif isinstance(encoder, CategoryEncoder):
            yield from (_Column((name, 0), None) for name in encoder.vocabularies)


def categories(encoding: Encoding) -> list[int]:
    """The table's columns that hold ids."""
    return [index for index, column in enumerate(_columns(encoding)) if column.edges is None]


def carried_over(forest: Forest, old: Encoding, new: Encoding) -> Forest:
    """For a warm start: the same trees, on a table whose columns and edges may have grown."""
    before, after = list(_columns(old)), list(_columns(new))
    places = {column.key: index for index, column in enumerate(after)}
    columns, highs = forest.columns + len(after) - len(before), forest.highs.copy()
    for index, (key, edges) in enumerate(before):
        chosen, grown = forest.columns == index, after[places[key]].edges
        columns[chosen] = places[key]
        if edges and grown and edges != grown:
            values = np.interp(highs[chosen], np.arange(len(edges)), edges)
            # A test that only a missing value fails must go on passing every number.
            moved = np.interp(values, grown, np.arange(len(grown)))
            highs[chosen] = np.where(highs[chosen] < len(edges) - 1, moved, len(grown))
    return forest._replace(columns=columns, highs=highs)

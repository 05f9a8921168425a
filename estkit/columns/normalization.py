"""`strings.normalize` in TensorFlow ops, which have none for Unicode's NFC."""

from __future__ import annotations

import functools
import sys
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from estkit.columns import strings

_POINTS = sys.maxunicode + 1
_PLANES_WITH_MARKS = 0x30000
_MOST_PARTS = 4
# Korean syllables are numbered by their leading consonant, vowel and trailing consonant, if any.
_SYLLABLE, _LEAD, _VOWEL, _TRAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TRAILS = 19, 21, 28
_SYLLABLES = _LEADS * _VOWELS * _TRAILS


def normalize(blocks: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """For tensors of any shape, all at once so that the graph holds Unicode's tables once."""
    flat = tf.concat([tf.reshape(block, [-1]) for block in blocks], 0)
    is_ascii = tf.reduce_all(tf.strings.regex_full_match(flat, r"[\x00-\x7f]*"))
    tidy = tf.cond(is_ascii, lambda: tf.strings.strip(flat), lambda: _normalize_any(flat))
    parts = tf.split(tidy, tf.stack([tf.size(block) for block in blocks]), num=len(blocks))
    return [
        tf.ensure_shape(tf.reshape(part, tf.shape(block)), block.shape)
        for part, block in zip(parts, blocks, strict=True)
    ]


def narrow(texts: tf.Tensor) -> tf.Tensor:
    """As `strings.narrow`, for a tensor of any shape."""
    flat = tf.reshape(texts, [-1])
    splits, points = tf.raw_ops.UnicodeDecode(input=flat, input_encoding="UTF-8")
    narrowed = tf.cast(_look_up(strings.NARROW, tf.cast(points, tf.int64), 0), tf.int32)
    flat = tf.raw_ops.UnicodeEncode(
        input_values=tf.where(narrowed > 0, narrowed, points),
        input_splits=splits,
        output_encoding="UTF-8",
    )
    return tf.ensure_shape(tf.reshape(flat, tf.shape(texts)), texts.shape)


def _normalize_any(texts: tf.Tensor) -> tf.Tensor:
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="strict")
    for pattern, replacement in strings.SPACE_RULES:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    marked = tf.where(tf.strings.regex_full_match(texts, f"(?s).*{strings.COMBINING}.*"))
    return tf.tensor_scatter_nd_update(texts, marked, compose(tf.gather_nd(texts, marked)))


def compose(texts: tf.Tensor) -> tf.Tensor:
    """NFC of a vector of strings: decomposes, puts each letter's marks in order, and recomposes."""
    parts, classes, pairs = _tables()
    splits, points = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8")
    points, rows = tf.cast(points, tf.int64), tf.ragged.row_splits_to_segment_ids(splits)

    found = _look_up(parts, points, [0] * _MOST_PARTS)
    found = tf.concat([tf.where(found[:, 0] > 0, found[:, 0], points)[:, None], found[:, 1:]], 1)
    places = tf.where((found > 0) | (tf.range(_MOST_PARTS) < 1))
    points, rows = tf.gather_nd(found, places), tf.gather(rows, places[:, 0])

    ranks = _look_up(classes, points, 0)
    letters = tf.cumsum(tf.cast(_starts(ranks, rows), tf.int64))
    # The index makes each key unique, and so the sort stable.
    keys = (letters * 256 + ranks) * tf.size(points, tf.int64) + tf.range(tf.size(points, tf.int64))
    order = tf.math.top_k(-keys, tf.size(keys)).indices
    state = (True, tf.gather(points, order), tf.gather(ranks, order), rows)
    _, points, _, rows = tf.while_loop(
        lambda changed, *_: changed,
        lambda _, *state: _join_pairs(pairs, *state),
        state,
        shape_invariants=(tf.TensorShape([]), *[tf.TensorShape([None])] * 3),
    )
    return tf.raw_ops.UnicodeEncode(
        input_values=tf.cast(points, tf.int32),
        input_splits=tf.ragged.segment_ids_to_row_splits(rows, tf.size(texts)),
        output_encoding="UTF-8",
    )


def _starts(ranks: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Where a letter, with the marks that follow it, begins."""
    return tf.equal(ranks, 0) | tf.not_equal(rows, _previous(rows, -1))


def _join_pairs(
    pairs: Mapping[int, int], points: tf.Tensor, ranks: tf.Tensor, rows: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """Joins each letter to the first point after it that it composes with, and says if any did."""
    index = tf.range(tf.size(points, tf.int64))
    starts = _starts(ranks, rows)
    # The last letter before each point.
    letters = tf.cumsum(tf.cast(starts, tf.int64), exclusive=True) - 1
    base = tf.gather(tf.where(starts)[:, 0], tf.maximum(letters, 0))
    reaches = tf.equal(base, index - 1) | (_previous(ranks, 0) < ranks)
    joined = _joined(pairs, tf.gather(points, base), points)
    joins = (joined > 0) & reaches & (base < index) & tf.equal(tf.gather(rows, base), rows)
    joins &= ~tf.gather(joins, base)  # A letter that joins the one before it goes first.
    first = tf.math.unsorted_segment_min(tf.where(joins, index, tf.int64.max), base, tf.size(base))
    joins &= tf.equal(index, tf.gather(first, base))

    taken, kept = tf.where(joins), tf.where(~joins)
    targets = tf.gather_nd(base, taken)[:, None]
    points = tf.tensor_scatter_nd_update(points, targets, tf.gather_nd(joined, taken))
    return tf.reduce_any(joins), *(tf.gather_nd(each, kept) for each in (points, ranks, rows))


def _joined(pairs: Mapping[int, int], first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The point that stands for each pair, or 0."""
    lead, vowel, trail, syllable = (
        first - _LEAD,
        second - _VOWEL,
        second - _TRAIL,
        first - _SYLLABLE,
    )
    opens = _within(lead, 0, _LEADS) & _within(vowel, 0, _VOWELS)
    is_open = _within(syllable, 0, _SYLLABLES) & tf.equal(syllable % _TRAILS, 0)
    found = _look_up(pairs, first * _POINTS + second, 0)
    found = tf.where(opens, _SYLLABLE + (lead * _VOWELS + vowel) * _TRAILS, found)
    return tf.where(is_open & _within(trail, 1, _TRAILS), first + trail, found)


def _within(values: tf.Tensor, low: int, high: int) -> tf.Tensor:
    return (low <= values) & (values < high)


def _previous(values: tf.Tensor, first: int) -> tf.Tensor:
    return tf.concat([[first], values], 0)[:-1]


def _look_up(table: Mapping[int, object], keys: tf.Tensor, default: object) -> tf.Tensor:
    """By bisection: a hash table would need an initialiser outside the conditional."""
    known = tf.constant(sorted(table), tf.int64)
    values = np.array([*(table[key] for key in sorted(table)), default], np.int64)
    index = tf.minimum(tf.searchsorted(known, keys), len(table) - 1)
    return tf.gather(values, tf.where(tf.equal(tf.gather(known, index), keys), index, len(table)))


@functools.cache
def _tables() -> tuple[dict[int, list[int]], dict[int, int], dict[int, int]]:
    """Each point's canonical parts, each mark's combining class, and the pairs that compose."""
    parts, classes, pairs = {}, {}, {}
    for point in range(_PLANES_WITH_MARKS):
        character = chr(point)
        if rank := unicodedata.combining(character):
            classes[point] = rank
        mapping = unicodedata.decomposition(character).split()
        if not mapping or mapping[0].startswith("<") or 0 <= point - _SYLLABLE < _SYLLABLES:
            continue
        full = [*map(ord, unicodedata.normalize("NFD", character))]
        parts[point] = full + [0] * (_MOST_PARTS - len(full))
        if unicodedata.is_normalized("NFC", character):
            first, second = (int(part, 16) for part in mapping)
            pairs[first * _POINTS + second] = point
    return parts, classes, pairs

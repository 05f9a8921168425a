"""Tags that mark spans, such as B-PER and I-PER: which may follow which, and what they score."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import final

import numpy as np
import tensorflow as tf

from estkit import layers
from estkit.base import MetricOps
from estkit.heads.metrics import accumulated
from estkit.runtime import padding
from estkit.targets import LabelItems

ENTITY_F1 = "entity_f1"

_TAG = re.compile(r"O|([BIESLU])(?:[-_](.+))?")
_SAME_AS = {"L": "E", "U": "S"}  # BILOU's letters for BIOES's
_MOST_TAGS = 1000
_FORBIDDEN = -1e9


@final
class SpanTags:
    """The id after the last stands for what is outside a sequence, and acts as O does."""

    def __init__(self, matches: Sequence[re.Match[str]]) -> None:
        letters = np.array([*(_SAME_AS.get(m[1], m[1] or "O") for m in matches), "O"])
        kinds = np.array([*(m[2] or "" for m in matches), ""])
        self._edge, self._in_span, self._is_inner = len(matches), letters != "O", letters == "I"
        self._opens, self._joins = np.isin(letters, ["B", "I"]), np.isin(letters, ["I", "E"])
        self.has_ends = bool(np.isin(letters, ["E", "S"]).any())
        self._kinds = np.unique(kinds, return_inverse=True)[1]
        # [before, after]: whether the two tags are in one span
        self._continues = self._opens[:, None] & self._joins & (kinds[:, None] == kinds)

    @classmethod
    def of(cls, classes: Sequence[str]) -> SpanTags | None:
        """None unless all the classes are such tags."""
        matches = [match for name in classes if (match := _TAG.fullmatch(name))]
        are_tags = len(matches) == len(classes) <= _MOST_TAGS
        return cls(matches) if are_tags and any(m[1] in ("B", "I") for m in matches) else None

    def scheme(self, batches: Iterable[LabelItems]) -> str:
        """That of some rows' tags. In IOB1, a span starts with I unless it touches another."""
        starts = inner_starts = 0
        for tags, rows, _ in batches:
            before = np.where(np.diff(rows, prepend=-1) == 0, np.roll(tags, 1), self._edge)
            first_tags = tags[self._in_span[tags] & ~self._continues[before, tags]]
            starts += len(first_tags)
            inner_starts += self._is_inner[first_tags].sum()
        return "iob1" if inner_starts > starts / 2 else "bioes" if self.has_ends else "bio"

    def decode(self, probabilities: tf.Tensor, lengths: tf.Tensor, scheme: str) -> tf.Tensor:
        """The likeliest ids that the scheme allows, from [batch, time, tags]."""
        penalties = tf.constant(np.where(self._allowed(scheme), 0, _FORBIDDEN), tf.float32)
        steps = tf.range(tf.shape(probabilities)[1])[:, None]
        is_last = tf.equal(steps, tf.cast(lengths, tf.int32)[:, None, None] - 1)
        scores = tf.math.log(probabilities + 1e-30)
        scores += tf.where(tf.equal(steps, 0), penalties[-1, :-1], 0.0)
        scores += tf.where(is_last, penalties[:-1, -1], 0.0)
        return tf.cast(layers.crf_decode(scores, penalties[:-1, :-1], lengths)[0], tf.int64)

    def metrics(self, truth: tf.Tensor, predicted: tf.Tensor, weights: tf.Tensor) -> MetricOps:
        """From padded [batch, time] ids. A span is right if its kind and both its ends are."""
        is_real = padding.is_present(truth)
        true, called = (
            self._marks(tf.where(is_real, ids, self._edge)) for ids in (truth, predicted)
        )
        weights = tf.reshape(tf.repeat(tf.cast(weights, tf.float64), tf.shape(truth)[1]), [-1])
        in_span, starts = true[:, 0], true[:, 1]
        differs = tf.cast(tf.reduce_any(tf.not_equal(true, called), 1), tf.int64) * in_span
        spans = tf.cumsum(starts)
        is_right = tf.gather(tf.math.segment_sum(differs, spans), spans) < 1
        counts = starts * tf.cast(is_right, tf.int64), called[:, 1], starts

        def summarise(totals: tf.Tensor) -> dict[str, tf.Tensor]:
            right, called, true = tf.unstack(totals)  # 0 / 0 is NaN, which means undefined.
            f1 = 2 * right / (called + true)
            return {
                "entity_precision": right / called,
                "entity_recall": right / true,
                ENTITY_F1: f1,
            }

        sums = [tf.reduce_sum(tf.cast(each, tf.float64) * weights) for each in counts]
        return accumulated(sums, summarise)

    def _allowed(self, scheme: str) -> np.ndarray:
        """[before, after]"""
        if scheme == "iob1":  # B only parts two spans of one kind.
            touches = self._in_span[:, None] & (self._kinds[:, None] == self._kinds)
            return touches | self._is_inner | ~self._in_span
        must_continue = self._joins | (self._opens[:, None] & (scheme == "bioes"))
        return self._continues | ~must_continue

    def _marks(self, ids: tf.Tensor) -> tf.Tensor:
        """For each step of all rows: whether it is in a span, starts one, or ends one; its kind."""
        edged = tf.pad(ids, [[0, 0], [1, 1]], constant_values=self._edge)
        breaks = ~tf.gather_nd(self._continues, tf.stack([edged[:, :-1], edged[:, 1:]], 2))
        in_span = tf.gather(self._in_span, ids)
        flags = [in_span, in_span & breaks[:, :-1], in_span & breaks[:, 1:]]
        marks = [*(tf.cast(each, tf.int64) for each in flags), tf.gather(self._kinds, ids)]
        return tf.reshape(tf.stack(marks, 2), [-1, len(marks)])

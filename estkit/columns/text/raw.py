"""Text and token lists for a model that has its own tokeniser."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import final

import numpy as np
import tensorflow as tf

from estkit.base import Features
from estkit.columns.encoder import MOST_EXAMPLE_STEPS, ModelInputs, SequenceEncoder, pick
from estkit.columns.graph import sequence_spec
from estkit.columns.text.spellings import MAX_WORDS

_PLAIN_WORDS = ("the", "Running", "far", "away", "to", "London", "in", "1999", ",", "!")
_ODD_WORDS = ("qzxjv", "McCoy's", "\u0130ZM\u0130R", "cafe\u0301", "co\xadop", "中文", "3.5%", "")


@final
@dataclasses.dataclass(frozen=True)
class RawTextEncoder(SequenceEncoder):
    """A text is cut at its spaces, which bounds its size and tells batching its length."""

    type = "text"

    is_text: bool

    def specs(self) -> dict[str, tf.TypeSpec]:
        return {self.name: text_spec(self.is_text)}

    def encode(self, values: Features) -> Features:
        rows = values[self.name]
        return {self.key: first_words(split_at_spaces(rows)) if self.is_text else rows}

    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        words = encoded[self.key]
        # An empty token still has a tag, and must not be taken for padding.
        is_real = tf.sequence_mask(inputs.features[str(inputs.length_key)], tf.shape(words)[1])
        inputs.features[self.key] = tf.where(is_real & tf.equal(words, ""), " ", words)
        inputs.text_key = self.key

    def example(self, random: np.random.Generator, count: int = 0) -> dict[str, object]:
        return {self.name: example_words((), self.is_text, random, count)}


def example_words(
    known: Sequence[str], is_text: bool, random: np.random.Generator, count: int = 0
) -> object:
    """A made-up text or list of tokens, of `count` words or else of a few."""
    count = count or int(random.integers(1, MOST_EXAMPLE_STEPS))
    words = [str(pick(random, known or _PLAIN_WORDS, _ODD_WORDS)) for _ in range(count)]
    return " ".join(words) if is_text else words


def text_spec(is_text: bool) -> tf.TypeSpec:
    return tf.TensorSpec([None], tf.string) if is_text else sequence_spec(tf.string)


def split_at_spaces(texts: tf.Tensor) -> tf.RaggedTensor:
    indices, words, shape = tf.raw_ops.StringSplitV2(input=texts, sep="")
    return tf.RaggedTensor.from_value_rowids(words, indices[:, 0], shape[0], validate=False)


def first_words(rows: tf.RaggedTensor) -> tf.RaggedTensor:
    position = tf.range(rows.row_splits[-1]) - tf.gather(rows.row_splits, rows.value_rowids())
    kept = tf.gather(rows.values, tf.where(position < MAX_WORDS)[:, 0])
    lengths = tf.minimum(rows.row_lengths(), MAX_WORDS)
    return tf.RaggedTensor.from_row_lengths(kept, lengths, validate=False)

"""Text and token lists for a model that has its own tokeniser."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import final

import pyarrow as pa
import tensorflow as tf

from estkit.arrays import Arrays, sequence_spec
from estkit.base import Features
from estkit.pipeline.encoding.base import ModelInputs, Oddity
from estkit.pipeline.encoding.sequences import SequenceEncoder

MAX_TEXT_WORDS = 2000


@final
@dataclasses.dataclass(frozen=True)
class RawText(SequenceEncoder):
    """A text is cut at its spaces, which bounds its size and tells batching its length."""

    is_text: bool

    def specs(self) -> dict[str, tf.TypeSpec]:
        return {self.name: text_spec(self.is_text)}

    def encode(self, raw: Features) -> Features:
        rows = raw[self.name]
        return {self.key: first_words(split_at_spaces(rows)) if self.is_text else rows}

    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        words = encoded[self.key]
        # An empty token still has a tag, and must not be taken for padding.
        is_real = tf.sequence_mask(inputs.features[str(inputs.length_key)], tf.shape(words)[1])
        inputs.features[self.key] = tf.where(is_real & tf.equal(words, ""), " ", words)
        inputs.text_key = self.key

    def oddities(self, batch: pa.RecordBatch, encoded: Arrays) -> Iterator[Oddity]:
        return iter(())


def text_spec(is_text: bool) -> tf.TypeSpec:
    return tf.TensorSpec([None], tf.string) if is_text else sequence_spec(tf.string)


def split_at_spaces(texts: tf.Tensor) -> tf.RaggedTensor:
    indices, words, shape = tf.raw_ops.StringSplitV2(input=texts, sep="")
    return tf.RaggedTensor.from_value_rowids(words, indices[:, 0], shape[0], validate=False)


def first_words(rows: tf.RaggedTensor) -> tf.RaggedTensor:
    position = tf.range(rows.row_splits[-1]) - tf.gather(rows.row_splits, rows.value_rowids())
    kept = tf.gather(rows.values, tf.where(position < MAX_TEXT_WORDS)[:, 0])
    lengths = tf.minimum(rows.row_lengths(), MAX_TEXT_WORDS)
    return tf.RaggedTensor.from_row_lengths(kept, lengths, validate=False)

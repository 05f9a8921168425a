"""Text and token lists: an id for each word, and ids for its beginning, ending and shape."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.arrays import Arrays
from estkit.base import Features
from estkit.data.notices import warn_once
from estkit.layers.tables import lookup
from estkit.pipeline.encoding.base import UNSEEN, Fitter, ModelInputs, Oddity
from estkit.pipeline.encoding.graph_function import GraphFunction
from estkit.pipeline.encoding.sequences import SequenceEncoder, SequenceFitter
from estkit.pipeline.encoding.statistics import Tally
from estkit.pipeline.encoding.text import (
    MAX_TEXT_WORDS,
    RawText,
    first_words,
    split_at_spaces,
    text_spec,
)

MAX_VOCABULARY = 100_000

_PREFIX_LENGTHS = (2, 3, 4)
_SUFFIX_LENGTHS = (1, 2, 3, 4)
_WORD_DIMENSION = 64
_PIECE_DIMENSION = 32
_HIDDEN_WORDS = 0.15
# Punctuation, symbols, and characters of scripts written without spaces are words of their own.
_STANDS_ALONE = r"([^\pL\pM\pN\s]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}])"
# Soft hyphens, joiners, direction marks, and what picks the look of an emoji or frames it.
_INVISIBLE = r"[\p{Cf}\p{Me}\x{34F}\x{FE00}-\x{FE0F}\x{E0100}-\x{E01EF}]"
_SHAPE_RULES = (
    (r"\p{Ll}+", "a"),
    (r"\p{Lu}\p{Lu}+", "AA"),
    (r"\p{Lu}([^\p{Lu}]|$)", r"A\1"),
    (r"\pN", "0"),
    (r"\p{Lo}+", "o"),
)


@final
@dataclasses.dataclass(frozen=True)
class Words(SequenceEncoder):
    """Unknown words share the id after the last, and are told apart by their known pieces.

    Attributes:
        keeps_invisible: Whether marks that do not show count as letters, as in format 1.
    """

    is_text: bool
    words: list[str]
    pieces: list[str]
    unseen_share: float
    keeps_invisible: bool = False

    def specs(self) -> dict[str, tf.TypeSpec]:
        return {self.name: text_spec(self.is_text)}

    def encode(self, raw: Features) -> Features:
        rows = raw[self.name]
        if self.is_text:
            rows = first_words(split_text(rows, self.keeps_invisible))
        distinct, index = tf.unique(rows.values)
        lower, pieces = _forms(distinct, self.keeps_invisible)
        word_ids = lookup(self.words, default=len(self.words))(lower)
        ids = tf.concat([word_ids[:, None], lookup(self.pieces)(pieces)], axis=1)
        return {self.key: rows.with_values(tf.gather(ids, index))}

    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        ids = encoded[self.key]
        word_ids, piece_ids = ids[:, :, 0], ids[:, :, 1:]
        if seed is not None:
            # Hiding words stops the model from leaning on any one, and trains the unknown word.
            hidden = tf.random.stateless_uniform(tf.shape(word_ids), seed) < _HIDDEN_WORDS
            word_ids = tf.where(hidden & (word_ids >= 0), len(self.words), word_ids)
        if not self.recurrent:
            piece_ids = tf.reshape(piece_ids, [tf.shape(ids)[0], -1])
        for kind, values, count, dimension in (
            ("words", word_ids, len(self.words) + 1, _WORD_DIMENSION),
            ("pieces", piece_ids, max(len(self.pieces), 1), _PIECE_DIMENSION),
        ):
            key = f"{self.key}_{kind}"
            inputs.add_ids(key, values, count=count, dimension=dimension, per_step=self.recurrent)

    def oddities(self, batch: pa.RecordBatch, encoded: Arrays) -> Iterator[Oddity]:
        unknown = encoded[self.key].values[:, 0] == len(self.words)
        yield Oddity(self.name, UNSEEN, unknown, self.unseen_share)

    def grown(self, fitter: Fitter) -> Words:
        """Not the pieces: how many of a word's are known scales their sum."""
        assert isinstance(fitter, WordsFitter)
        words = list(dict.fromkeys(self.words + fitter.finish().words))
        return dataclasses.replace(self, words=words[:MAX_VOCABULARY])


@final
class WordsFitter(SequenceFitter):
    holds_words = True

    def __init__(self, name: str, key: str, is_text: bool) -> None:
        super().__init__(name, key)
        self._is_text = is_text
        self._split = GraphFunction(
            {name: text_spec(is_text)}, lambda raw: split_text(raw[name]) if is_text else raw[name]
        )
        self._forms = GraphFunction({"words": text_spec(True)}, lambda raw: _forms(raw["words"]))
        self._words, self._pieces = Tally(), Tally()
        self._long_texts = 0

    def update(self, batch: pa.RecordBatch) -> None:
        rows = self._split(batch)
        self._count(rows.row_splits)
        self._long_texts += int((np.diff(rows.row_splits) > MAX_TEXT_WORDS).sum())
        words = pa.array(rows.values, pa.string()).dictionary_encode()
        lower, pieces = self._forms(pa.record_batch({"words": words.dictionary}))
        owners = np.arange(len(batch)).repeat(np.diff(rows.row_splits))
        for tally, forms in [(self._words, lower), *((self._pieces, each) for each in pieces.T)]:
            tally.add(_rows_holding(forms, words.indices.to_numpy(), owners))

    def raw(self) -> RawText:
        """In place of `finish`, for a model that has its own tokeniser."""
        return RawText(self.name, self.key, True, self._is_text)

    def finish(self) -> Words:
        if self._is_text and self._long_texts:
            warn_once(
                f"{self._long_texts:,} texts in {self.name!r} are longer than {MAX_TEXT_WORDS:,} "
                "words; the model reads only that many of each."
            )
        words, pieces = (each.vocabulary(MAX_VOCABULARY) for each in (self._words, self._pieces))
        unseen_share = self._words.unseen_share(words)
        return Words(self.name, self.key, False, self._is_text, words, pieces, unseen_share)


def _rows_holding(
    forms: np.ndarray, words: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[str, int]]:
    """How many rows hold each form, where row `rows[i]` holds `forms[words[i]]`."""
    coded = pa.array(forms, pa.string()).dictionary_encode()
    size = len(coded.dictionary)
    pairs = pa.array(rows * size + coded.indices.to_numpy()[words]).unique().to_numpy()
    return zip(coded.dictionary.to_pylist(), np.bincount(pairs % size).tolist(), strict=True)


def split_text(texts: tf.Tensor, keeps_invisible: bool = False) -> tf.RaggedTensor:
    if not keeps_invisible:
        texts = tf.strings.regex_replace(texts, "\N{ZERO WIDTH SPACE}", " ")
        texts = tf.strings.regex_replace(texts, _INVISIBLE, "")
    spaced = tf.strings.regex_replace(texts, r"\pZ", " ")
    return split_at_spaces(tf.strings.regex_replace(spaced, _STANDS_ALONE, r" \1 "))


def _forms(words: tf.Tensor, keeps_invisible: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """Each word in lower case, and its pieces: "Walked" has "<wal", "ed>" and the shape "=Aa"."""
    if not keeps_invisible:
        words = tf.strings.regex_replace(words, _INVISIBLE, "")
        # In lower case it would be an i with a second, unseen dot.
        words = tf.strings.regex_replace(words, "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I")
    lower = tf.strings.lower(words, encoding="utf-8")
    margin = " " * max(_SUFFIX_LENGTHS)
    pieces = [
        *("<" + tf.strings.substr(lower + margin, 0, n, unit="UTF8_CHAR") for n in _PREFIX_LENGTHS),
        *(
            tf.strings.substr(margin + lower, -n, n, unit="UTF8_CHAR") + ">"
            for n in _SUFFIX_LENGTHS
        ),
    ]
    shape = words
    for pattern, rewrite in _SHAPE_RULES:
        shape = tf.strings.regex_replace(shape, pattern, rewrite)
    return lower, tf.stack([*pieces, "=" + shape], axis=1)

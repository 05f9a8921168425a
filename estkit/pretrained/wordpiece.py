"""BERT's tokeniser in plain TensorFlow ops, so that an export takes raw text."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata

import tensorflow as tf

from estkit.layers.tables import lookup
from estkit.pretrained.description import Vocabulary

REQUIRED_PIECES = UNKNOWN, START, END = "[UNK]", "[CLS]", "[SEP]"
SPECIAL_PIECES = (*REQUIRED_PIECES, "[PAD]", "[MASK]")
LONGEST_WORD = 100

# In a text, these are one piece each. A control code stands in for each while the rest is split.
_SPECIAL = dict(zip(SPECIAL_PIECES, "\x01\x02\x03\x04\x05", strict=True))
_DROPPED = r"[^\P{Cc}\t\n\r\x01-\x05]|[\p{Cf}\p{Co}\x{FFFD}]"
_CHINESE = (
    r"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}"
    r"\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])"
)
_PUNCTUATION = r"([\pP[:punct:]])"


class Tokenizer:
    """Gives the ids that the `tokenizers` package does. It holds no graph state."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        ids = {piece: index for index, piece in enumerate(vocabulary.pieces)}
        self.unknown_id, self.start_id, self.end_id = (ids[piece] for piece in REQUIRED_PIECES)
        self._special = {piece: code for piece, code in _SPECIAL.items() if piece in ids}
        self._ids = ids | {code: ids[piece] for piece, code in self._special.items()}

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """From [texts] to [texts, pieces] of int32, without the start and end marks."""
        with tf.name_scope("tokenizer"):
            places, words, shape = tf.raw_ops.StringSplitV2(input=self._spaced(texts), sep="")
            distinct, index = tf.unique(words)
            pieces = tf.gather(self._pieces(distinct), index)
            owners = tf.gather(places[:, 0], pieces.value_rowids())
            return tf.RaggedTensor.from_value_rowids(
                pieces.values, owners, shape[0], validate=False
            )

    def words(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The words of all the texts, as it parts them, and whether each is unknown to it."""
        words = tf.raw_ops.StringSplitV2(input=self._spaced(texts), sep="").values
        distinct, index = tf.unique(words)
        pieces = self._pieces(distinct)
        is_unknown = tf.equal(tf.gather(pieces.values, pieces.row_starts()), self.unknown_id)
        return words, tf.gather(is_unknown, index)

    def _spaced(self, texts: tf.Tensor) -> tf.Tensor:
        """Normalised, with ASCII spaces around every word."""
        vocabulary, replace = self._vocabulary, tf.strings.regex_replace
        texts = replace(texts, r"[\x01-\x05]", "\x06")
        for piece, code in self._special.items():
            texts = replace(texts, re.escape(piece), f" {code} ")
        texts = replace(replace(texts, _DROPPED, ""), r"\pZ", " ")
        if vocabulary.split_chinese:
            texts = replace(texts, _CHINESE, r" \1 ")
        if folds := _folds(vocabulary.lower_case, vocabulary.strip_accents):
            texts = _translated(texts, folds)
        if vocabulary.strip_accents:
            texts = replace(texts, r"\p{Mn}", "")
        return replace(texts, _PUNCTUATION, r" \1 ")

    def _pieces(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Each round takes the longest piece from the front of every unfinished word."""
        positions = lookup(list(self._ids))
        ids = tf.constant(list(self._ids.values()))
        longest = max(len(piece.encode()) for piece in self._ids)

        def take(
            rests: tf.Tensor, owners: tf.Tensor, found: tf.Tensor, mark: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            # In bytes: part of a character is in no vocabulary.
            left = tf.strings.length(rests)
            sizes = tf.ragged.range(1, tf.minimum(left, longest) + 1)
            whose, size = sizes.value_rowids(), sizes.values
            fronts = tf.strings.substr(tf.gather(rests, whose), tf.zeros_like(size), size)
            fits = tf.cast(positions(mark + fronts) >= 0, tf.int32)
            taken = tf.math.segment_max(size * fits, whose)
            position = positions(mark + tf.strings.substr(rests, tf.zeros_like(taken), taken))
            position = tf.where(taken > 0, position, -1)
            going_on = tf.where((taken > 0) & (taken < left))[:, 0]
            rests = tf.gather(tf.strings.substr(rests, taken, left), going_on)
            found = tf.concat([found, tf.stack([owners, position], 1)], 0)
            return rests, tf.gather(owners, going_on), found, tf.constant("##")

        count = tf.size(words)
        is_short = tf.strings.length(words, unit="UTF8_CHAR") <= LONGEST_WORD
        words = tf.where(is_short, words, _SPECIAL[UNKNOWN])
        _, _, found, _ = tf.while_loop(
            lambda rests, *_: tf.size(rests) > 0,
            take,
            (words, tf.range(count), tf.zeros([0, 2], tf.int32), tf.constant("")),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None], [None, 2], []))),
        )
        # A word with a part that no piece fits is unknown as a whole.
        owners, position = tf.unstack(found, axis=1)
        is_sound = tf.gather(tf.math.unsorted_segment_min(position, owners, count) >= 0, owners)
        kept = tf.where(is_sound | (position < 0))[:, 0]
        kept = tf.gather(kept, tf.argsort(tf.gather(owners, kept), stable=True))
        owners, position = tf.gather(owners, kept), tf.gather(position, kept)
        values = tf.where(position < 0, self.unknown_id, tf.gather(ids, tf.maximum(position, 0)))
        return tf.RaggedTensor.from_value_rowids(
            values, tf.cast(owners, tf.int64), tf.cast(count, tf.int64), validate=False
        )


@functools.cache
def _folds(lower_case: bool, decompose: bool) -> dict[str, str]:
    """Maps each character that lower-casing or decomposing changes to its new form."""
    folds = {}
    for character in map(chr, itertools.chain(range(0x20000), range(0x2F800, 0x2FA20))):
        folded = unicodedata.normalize("NFD", character) if decompose else character
        if (folded := folded.lower() if lower_case else folded) != character:
            folds[character] = folded
    return folds


def _translated(texts: tf.Tensor, folds: dict[str, str]) -> tf.Tensor:
    characters = tf.strings.unicode_split(texts, "UTF-8")
    index = lookup(list(folds))(characters.values)
    folded = tf.gather(list(folds.values()), tf.maximum(index, 0))
    folded = tf.where(index < 0, characters.values, folded)
    return tf.strings.unsorted_segment_join(folded, characters.value_rowids(), characters.nrows())

"""The forms of each word, made in Python for an ONNX graph, which cannot take a string apart."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns.text.spellings import Rules
from estkit.formats.arrays import LAST_GAP, pad_arrays, padded_lengths

_WORD = re.compile(r"\S+", re.ASCII)


@dataclasses.dataclass(frozen=True)
class WordSource:
    """A raw input of text, which is cut at its spaces to `most_words`, or else of tokens."""

    name: str
    is_text: bool
    most_words: int

    def words(self, rows: np.ndarray) -> list[list[str]]:
        if self.is_text:
            return [_WORD.findall(text)[: self.most_words] for text in rows]
        words = np.where(rows == LAST_GAP["O"], "", rows)
        return [row[:n].tolist() for row, n in zip(words, padded_lengths(rows), strict=True)]


@final
@dataclasses.dataclass(frozen=True)
class WordForms(WordSource):
    """Feeds `input` with [batch, time, forms]: lower case, beginnings, endings and shape.

    The export stores the rules, which are RE2 patterns with their replacements.

    Attributes:
        text_rules: They put spaces between a text's words.
        word_rules: They tidy each word.
        shape_rules: They turn it into its shape.
    """

    input: str
    text_rules: Rules
    word_rules: Rules
    shape_rules: Rules
    prefix_lengths: list[int]
    suffix_lengths: list[int]

    @property
    def width(self) -> int:
        return 2 + len(self.prefix_lengths) + len(self.suffix_lengths)

    def feeds(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        if self.is_text:
            rows = np.array(_rewritten(rows.tolist(), self.text_rules), object)
        words = self.words(rows)
        distinct = list({word for row in words for word in row})
        tidy = _rewritten(distinct, self.word_rules)
        shapes = _rewritten(tidy, self.shape_rules)
        forms = dict(zip(distinct, map(self._forms, tidy, shapes), strict=True))
        steps = [np.array([forms[w] for w in row], object).reshape(-1, self.width) for row in words]
        return {self.input: pad_arrays(steps, [1, self.width], np.dtype(object))}

    def _forms(self, word: str, shape: str) -> list[str]:
        lower = word.lower()
        prefixes = (f"<{lower[:length]:<{length}}" for length in self.prefix_lengths)
        suffixes = (f"{lower[-length:]:>{length}}>" for length in self.suffix_lengths)
        return [lower, *prefixes, *suffixes, f"={shape}"]


def _rewritten(texts: Sequence[str], rules: Rules) -> list[str]:
    array = pa.array(texts, pa.string())
    for pattern, replacement in rules:
        array = pc.replace_substring_regex(array, pattern, replacement)
    return array.to_pylist()

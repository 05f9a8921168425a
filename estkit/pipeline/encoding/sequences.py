"""What the encoders of words and of numeric sequences share."""

from __future__ import annotations

import abc
import dataclasses
import zlib
from typing import final

import numpy as np

from estkit.pipeline.encoding.base import Encoder, Fitter


@dataclasses.dataclass(frozen=True)
class SequenceEncoder(Encoder, abc.ABC):
    """Encodes the column `name` as one ragged tensor, under `key`.

    A `recurrent` sequence is read step by step by the model; any other is summed up as context.
    """

    name: str
    key: str
    recurrent: bool


@final
@dataclasses.dataclass(frozen=True)
class SequenceColumn:
    """What a model family may ask of a column of text or of lists.

    Attributes:
        steps: Their number in all the training rows.
        lengths_checksum: Equal for columns that are as long as each other in every row.
        is_vector: Whether each row is a plain list of the same length, such as an embedding.
        holds_words: Whether it is text or tokens.
    """

    name: str
    steps: int
    lengths_checksum: int
    is_vector: bool
    holds_words: bool


class SequenceFitter(Fitter, abc.ABC):
    """Also follows the rows' lengths, which decide what is read step by step."""

    holds_words = False

    def __init__(self, name: str, key: str) -> None:
        self.name, self.key = name, key
        self.steps = 0
        self.lengths_checksum = 0
        self.distinct_lengths: set[int] = set()

    @abc.abstractmethod
    def finish(self) -> SequenceEncoder: ...

    def column(self) -> SequenceColumn:
        return SequenceColumn(
            self.name, self.steps, self.lengths_checksum, self._is_vector(), self.holds_words
        )

    def _is_vector(self) -> bool:
        return False

    def _count(self, row_splits: np.ndarray) -> None:
        lengths = np.diff(row_splits).astype(np.int64)
        self.steps += int(lengths.sum())
        self.lengths_checksum = zlib.crc32(lengths.tobytes(), self.lengths_checksum)
        self.distinct_lengths.update(np.unique(lengths).tolist())

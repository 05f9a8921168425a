"""What the encoders of words and of numeric sequences share."""

from __future__ import annotations

import abc
import dataclasses
import zlib

import numpy as np

from estkit.pipeline.encoding.base import Encoder, Fitter


@dataclasses.dataclass(frozen=True)
class SequenceEncoder(Encoder, abc.ABC):
    """Encodes the column `name` as one ragged tensor, under `key`.

    A `recurrent` sequence is read step by step by the RNN; any other is summed up as context.
    """

    name: str
    key: str
    recurrent: bool


class SequenceFitter(Fitter, abc.ABC):
    """Also follows the rows' lengths, which decide what the RNN reads."""

    def __init__(self, name: str, key: str) -> None:
        self.name, self.key = name, key
        self.steps = 0
        self.lengths_checksum = 0
        self.distinct_lengths: set[int] = set()

    def _count(self, row_splits: np.ndarray) -> None:
        lengths = np.diff(row_splits).astype(np.int64)
        self.steps += int(lengths.sum())
        self.lengths_checksum = zlib.crc32(lengths.tobytes(), self.lengths_checksum)
        self.distinct_lengths.update(np.unique(lengths).tolist())

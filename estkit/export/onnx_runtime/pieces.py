"""From text or tokens to the word pieces that a transformer takes."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import final

import numpy as np

from estkit.columns.text.forms import WordSource
from estkit.errors import UsageError, needing_extra
from estkit.formats.arrays import pad_arrays

TOKENIZER_FILE = "tokenizer.json"
IDS, MASK, FIRST_PIECES = "input_ids", "attention_mask", "first_pieces"

_INT64 = np.dtype(np.int64)


@final
@dataclasses.dataclass(frozen=True)
class PieceSource(WordSource):
    """The raw input of a transformer.

    Attributes:
        per_word: Whether `FIRST_PIECES` must give the row and column in `IDS` of each word's start.
        unknown_piece: It stands in for a word that has no pieces.
    """

    per_word: bool
    unknown_piece: str


@final
class Pieces:
    def __init__(self, source: PieceSource, export_dir: Path) -> None:
        with needing_extra("onnx"):
            import tokenizers

        self._source, path = source, export_dir / TOKENIZER_FILE
        try:
            content = json.loads(path.read_text("utf-8"))
            self._window = content["truncation"]["max_length"] - 2
            whole = json.dumps(content | {"truncation": None, "padding": None})
            recipe = tokenizers.Tokenizer.from_str(whole)
            # Only from release 1 on, which `transformers` does not accept, is this a separate step.
            self._tokenizer = recipe.compile() if hasattr(recipe, "compile") else recipe
        except Exception as error:  # Before release 1, its errors have no class of their own.
            raise UsageError(f"Cannot load {path}. Export the model again. ({error})") from error
        self._start, self._end = self._tokenizer.encode("").ids
        self._unknown = self._tokenizer.token_to_id(source.unknown_piece)

    def feeds(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        words = self._source.words(rows)
        if self._source.per_word:
            return self._windows(words)
        texts = self._ids(list(map(" ".join, words)))
        return _padded([[self._start, *ids[: self._window], self._end] for ids in texts])

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def _windows(self, words: list[list[str]]) -> dict[str, np.ndarray]:
        """Every word needs a vector, so a long row goes on in further rows of the ids."""
        windows: list[list[int]] = []
        firsts = []
        for row in words:
            pieces = [ids or [self._unknown] for ids in self._ids(row)]
            starts = np.cumsum([0, *map(len, pieces)])[:-1]
            window, place = divmod(starts, self._window)
            firsts.append(np.stack([len(windows) + window, 1 + place], 1))
            ids = [piece for word in pieces for piece in word]
            for start in range(0, len(ids) or 1, self._window):
                windows.append([self._start, *ids[start : start + self._window], self._end])
        return {**_padded(windows), FIRST_PIECES: pad_arrays(firsts, [1, 2], _INT64)}


def _padded(rows: list[list[int]]) -> dict[str, np.ndarray]:
    ids = pad_arrays(list(map(np.array, rows)), [1], _INT64)
    return {IDS: np.maximum(ids, 0), MASK: (ids >= 0).astype(_INT64)}

"""The inputs that hold words. ONNX cannot take a string apart, so that is done before the graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import final

import numpy as np

from estkit.columns.text.forms import WordForms, WordSource
from estkit.export.loaded import Runner, TensorInfo
from estkit.export.onnx_runtime.pieces import FIRST_PIECES, IDS, MASK, Pieces, PieceSource
from estkit.formats import files

_FILE = Path("assets.extra", "texts.json")
_FORMAT_VERSION = 1
# Memory grows with a batch's rows times its longest row, and for attention with that squared.
_ROWS_AT_ONCE = 16


@final
@dataclasses.dataclass(frozen=True)
class TextSources:
    """How the graph's inputs are made from the raw ones."""

    forms: list[WordForms]
    pieces: PieceSource | None

    def all(self) -> list[WordSource]:
        return [*self.forms, *([self.pieces] if self.pieces else [])]

    def save(self, export_dir: Path) -> None:
        if self.all():
            files.write_json(export_dir / _FILE, self, _FORMAT_VERSION)

    @classmethod
    def of_export(cls, export_dir: Path) -> TextSources:
        path = export_dir / _FILE
        return files.read_json(path, cls, _FORMAT_VERSION) if path.exists() else cls([], None)


@final
class TextInputs:
    """Stands between the raw inputs and those of the graph."""

    def __init__(self, export_dir: Path) -> None:
        sources = TextSources.of_export(export_dir)
        self._sources, self._made = sources.all(), {each.input for each in sources.forms}
        self._feeders = {each.name: each.feeds for each in sources.forms}
        if sources.pieces:
            self._feeders[sources.pieces.name] = Pieces(sources.pieces, export_dir).feeds
            self._made |= {IDS, MASK, *([FIRST_PIECES] if sources.pieces.per_word else [])}

    def raw_inputs(self, graph_inputs: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
        found = {name: info for name, info in graph_inputs.items() if name not in self._made}
        for source in self._sources:
            shape = (None,) if source.is_text else (None, None)
            found[source.name] = TensorInfo(source.name, np.dtype(object), shape)
        return dict(sorted(found.items()))

    def run(self, graph: Runner, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Words go through in blocks of rows that are about equally long."""
        if not self._sources:
            return graph(arrays)
        sizes = [[len("".join(row)) for row in arrays[name]] for name in self._feeders]
        order = np.argsort(np.sum(sizes, 0), kind="stable")
        blocks = np.split(order, range(_ROWS_AT_ONCE, len(order), _ROWS_AT_ONCE))
        parts = [graph(self._feeds(arrays, rows)) for rows in blocks]
        return {key: _assembled([part[key] for part in parts], blocks) for key in parts[0]}

    def _feeds(self, arrays: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
        feeds: dict[str, np.ndarray] = {}
        for name, array in arrays.items():
            feeder = self._feeders.get(name)
            feeds |= feeder(array[rows]) if feeder else {name: array[rows]}
        return feeds


def _assembled(parts: Sequence[np.ndarray], blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Each block's rows back in their places, with "" or zeros after the shorter ones."""
    shape = [sum(map(len, blocks)), *np.max([part.shape for part in parts], 0)[1:]]
    whole = np.full(shape, "" if parts[0].dtype == object else 0, parts[0].dtype)
    for part, rows in zip(parts, blocks, strict=True):
        whole[np.ix_(rows, *map(np.arange, part.shape[1:]))] = part
    return whole

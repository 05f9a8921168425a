"""Sets in one cell, such as wifi,pool,gym."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from estkit.columns.base import KINDS, ColumnKind, Kind
from estkit.columns.sets import spellings
from estkit.formats import cells

if TYPE_CHECKING:
    import tensorflow as tf


@KINDS.add
class Set(ColumnKind):
    name = Kind.SET.value
    encoder = "sets"

    @property
    def separator(self) -> str:
        return self.column.separator or ","

    def read(self, values: pa.Array, choose: cells.Choose) -> pa.Array:
        return spellings.to_sets(values, self.separator)

    def read_request(self, block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        from estkit.columns.sets import encoder

        return super().read_request(encoder.read_request(block, names, self.separator), names)

    def read_onnx(self, block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        from estkit.columns.sets import encoder

        return encoder.read_onnx(block, names, self.separator)

"""Categories: strings, codes and booleans."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from estkit.columns import strings
from estkit.columns.base import KINDS, ColumnKind, Kind
from estkit.columns.category import spellings
from estkit.formats import cells

if TYPE_CHECKING:
    import tensorflow as tf


@KINDS.add
class Category(ColumnKind):
    name = Kind.CATEGORY.value
    encoder = "categories"

    def read(self, values: pa.Array, choose: cells.Choose) -> pa.Array:
        categories = spellings.to_categories(values, plain_codes=self.column.codes == "plain")
        return cells.replace(categories, spellings.boolean_synonyms(self.column.booleans))

    def is_plain(self, value: object) -> bool:
        return strings.is_tidy(value) and not (value and value in spellings.CATEGORY_SPELLINGS)

    def read_request(self, block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        from estkit.columns.category import encoder

        return encoder.read_request(self.column, block)

    def read_onnx(self, block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        from estkit.columns.category import encoder

        return encoder.read_onnx(self.column, block, names)

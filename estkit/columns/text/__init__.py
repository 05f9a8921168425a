"""Text, and lists of tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from estkit.columns import lists, markers, strings
from estkit.columns.base import KINDS, ColumnKind, Kind
from estkit.columns.category import Category
from estkit.formats import cells

if TYPE_CHECKING:
    import tensorflow as tf


@KINDS.add
class Text(ColumnKind):
    name = Kind.TEXT.value
    encoder = "words"

    def read(self, values: pa.Array, choose: cells.Choose) -> pa.Array:
        return strings.to_text(values)

    def is_plain(self, value: object) -> bool:
        return strings.is_tidy(value) and not (value and value in strings.MISSING_MARKERS)


@KINDS.add
class Tokens(ColumnKind):
    """A marker such as NA is a token like any other. In long format, each token is a category."""

    name = Kind.TOKENS.value
    encoder = "words"
    arrow_type = pa.list_(pa.string())

    def read(self, values: pa.Array, choose: cells.Choose) -> pa.Array:
        rows = lists.as_lists(values)
        lists.refuse_long(steps := cells.lengths(rows))
        with cells.items_of_lists(steps):
            if self.column.long_format:
                items = markers.blank(rows.flatten(), self.column.missing_values)
                tokens = Category(self.column).read(items, choose).fill_null(lists.GAP)
            else:
                tokens = strings.normalize(rows.flatten()).fill_null("")
        return cells.nest(tokens, steps)

    def is_plain(self, value: object) -> bool:
        is_long = self.column.long_format
        return type(value) is list and not is_long and all(map(strings.is_tidy, value))

    def read_request(self, block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
        from estkit.columns import graph

        if not self.column.long_format:
            return block
        block = graph.without_markers(block, self.column.missing_values)
        return graph.replace(Category(self.column).read_request(block, names), {"": lists.GAP})

    def read_onnx(self, block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
        """For the categories of a series to forecast. The runtime takes other tokens apart."""
        import tensorflow as tf

        from estkit.columns import graph

        column = graph.without_markers(tf.reshape(block, [-1, 1]), self.column.missing_values)
        (read,) = Category(self.column).read_onnx(column, names)
        is_padding = tf.equal(tf.reshape(block, [-1]), "")
        read = tf.where(is_padding, "", graph.replace(read, {"": lists.GAP}))
        return [tf.reshape(read, [tf.shape(block)[0], tf.shape(block)[2]])]

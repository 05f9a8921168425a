"""The spellings of categories, in TensorFlow's ops and in ONNX's."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from estkit.columns import graph, onnx_ops, strings
from estkit.columns.base import Column
from estkit.columns.category import spellings


def read_request(column: Column, block: tf.Tensor) -> tf.Tensor:
    return _read(column, block, lambda codes: tf.strings.regex_replace(codes, *spellings.CODE_RULE))


def read_onnx(column: Column, block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
    """ONNX strips only plain spaces, so it refuses any others."""

    def plain_codes(codes: tf.Tensor) -> tf.Tensor:
        whole = onnx_ops.cut(onnx_ops.cut(codes, ".")[0], ",")[0]
        return tf.where(tf.strings.regex_full_match(codes, spellings.CODE_RULE[0]), whole, codes)

    block, spaces = onnx_ops.strip(block), "|".join(rule for rule, _ in strings.SPACE_RULES)
    problem = (
        "has a no-break space, or starts or ends with white space such as a tab. "
        "Tidy it, or use estkit.Predictor."
    )
    is_untidy = tf.strings.regex_full_match(block, f"(?s).*(?:{spaces}).*")
    block = graph.check_cells(block, is_untidy, names, problem)
    return graph.unstack(_read(column, block, plain_codes))


def _read(
    column: Column, block: tf.Tensor, plain_codes: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    block = graph.replace(block, spellings.CATEGORY_SPELLINGS)
    block = plain_codes(block) if column.codes == "plain" else block
    return graph.replace(block, spellings.boolean_synonyms(column.booleans))

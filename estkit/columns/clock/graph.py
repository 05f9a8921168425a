"""Times of day in TensorFlow's ops and in ONNX's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from estkit.columns import graph, normalization, onnx_ops
from estkit.columns.clock import spellings
from estkit.columns.number.spellings import ABSENT

_BLANKS = dict.fromkeys(ABSENT, "")


def read_request(block: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """Checks the times, and leaves their forms to `hours`."""
    text = graph.replace(normalization.narrow(block), _BLANKS)
    is_bad = ~tf.strings.regex_full_match(text, f"{spellings.FORM}|")
    return graph.check_cells(text, is_bad, names, spellings.NOT_A_TIME, shown=block)


def read_onnx(block: tf.Tensor, names: Sequence[str]) -> list[tf.Tensor]:
    """Each column's hours. ONNX cannot rewrite a string, so it takes the 24-hour clock alone."""
    text = graph.replace(onnx_ops.strip(block), _BLANKS)
    is_bad = ~tf.strings.regex_full_match(text, f"{spellings.OF_24_HOURS}|")
    text = graph.check_cells(text, is_bad, names, "is not a time such as 20:30 or 20:30:15.")
    hour, rest = onnx_ops.cut(text, ":")
    return graph.unstack(_hours(hour, *onnx_ops.cut(rest, ":")))


def hours(times: tf.Tensor) -> tf.Tensor:
    """Since midnight, as float64, with NaN for ""."""
    hour, minute, second, half = (
        tf.strings.regex_replace(times, spellings.FIELDS, rf"\{group}", replace_global=False)
        for group in range(1, 5)
    )
    found = _hours(hour, minute, second)
    is_pm = tf.cast(tf.strings.regex_full_match(half, "[pP]"), tf.float64)
    return tf.where(tf.not_equal(half, "") & (found < 13), found % 12 + 12 * is_pm, found)


def _hours(*fields: tf.Tensor) -> tf.Tensor:
    hour, minute, second = (tf.strings.to_number("0" + each, tf.float64) for each in fields)
    return tf.where(tf.equal(fields[0], ""), np.float64("nan"), hour + minute / 60 + second / 3600)

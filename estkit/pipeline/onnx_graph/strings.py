"""As much of reading a string as ONNX can do. It can match, split and join, but not replace.

Index strings along their last axis only: ONNX Runtime's Gather copies just the first of a slice.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence

import tensorflow as tf

from estkit.data import Column
from estkit.data.values import strings
from estkit.errors import listing
from estkit.pipeline.onnx_graph import native
from estkit.pipeline.requests.columns import _replace
from estkit.runtime.checks import checked


def matches(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """Whether the whole of each text fits an RE2 pattern."""
    spec = tf.TensorSpec(texts.shape, tf.bool)
    return native.operator("RegexFullMatch", [texts], [spec], pattern=pattern)[0]


def cut(texts: tf.Tensor, mark: str) -> tuple[tf.Tensor, tf.Tensor]:
    """What comes before the first `mark`, and what comes after it."""
    parts = _split(texts, mark, 2)
    return parts[..., 0], parts[..., 1]


def stripped(texts: tf.Tensor) -> tf.Tensor:
    """Without plain spaces at either end."""
    return _split(texts, "", 1)[..., 0]


def read_categories(
    block: tf.Tensor, columns: Sequence[Column], known: Iterable[str]
) -> list[tf.Tensor]:
    """Each column of [batch, columns], spelled as a file's reader would.

    Accents are composed in the `known` values, and any other is unseen however it is spelled.
    """
    block = stripped(block)
    other_spaces = "|".join(pattern for pattern, _ in strings.SPACE_RULES)
    block = checked(
        block,
        tf.reduce_all(~matches(block, f"(?s).*(?:{other_spaces}).*")),
        f"A value of {listing((column.name for column in columns), 3)} has a no-break space, or "
        "starts or ends with white space such as a tab. Tidy it, or use estkit.Predictor.",
    )
    composed = (value for value in known if unicodedata.is_normalized("NFC", value))
    decomposed = {unicodedata.normalize("NFD", value): value for value in composed}
    accents = {spelling: value for spelling, value in decomposed.items() if spelling != value}
    block = _replace(block, {**strings.CATEGORY_SPELLINGS, **accents})
    is_code = matches(block, strings.CODE_RULE[0]) & [c.codes == "plain" for c in columns]
    read = tf.unstack(tf.where(is_code, cut(cut(block, ".")[0], ",")[0], block), axis=1)
    return [
        _replace(values, strings.boolean_synonyms(column.booleans))
        for values, column in zip(read, columns, strict=True)
    ]


def without_leading_zeros(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """Takes one zero at a time from the front of each text that fits `pattern`."""

    def shorten(turn: tf.Tensor, going_on: tf.Tensor, texts: tf.Tensor) -> list[tf.Tensor]:
        fits = matches(texts, pattern)
        return [~tf.reduce_all(~fits), tf.where(fits, cut(texts, "0")[1], texts)]

    spec, endless = native.like(texts), tf.constant(tf.int64.max, tf.int64)
    body = native.Body.of(shorten, native.like(endless), tf.TensorSpec([], tf.bool), spec)
    return native.operator("Loop", [endless, True, texts], [spec], body=body)[0]


def _split(texts: tf.Tensor, mark: str, count: int) -> tf.Tensor:
    """At least `count` parts along a new last axis, where "" stands for those that a text lacks."""
    specs = tf.TensorSpec([*texts.shape, None], tf.string), tf.TensorSpec(texts.shape, tf.int64)
    parts, _ = native.operator("StringSplit", [texts], specs, delimiter=mark, maxsplit=count - 1)
    spare = tf.fill(tf.shape(texts), "")[..., None]
    return tf.concat([parts, *[spare] * count], -1)

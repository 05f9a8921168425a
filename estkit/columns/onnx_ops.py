"""ONNX's own operators, as tensors of a TensorFlow graph that is only ever translated.

ONNX can match, split and join strings, but not replace parts of them. Index strings along their
last axis only: ONNX Runtime's Gather copies just the first string of a slice.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

_COLLECTION = "onnx_operators"


@dataclasses.dataclass(frozen=True)
class Body:
    """What a loop does at each turn. It may use its arguments and constants alone."""

    inputs: Sequence[tf.Tensor]
    outputs: Sequence[tf.Tensor]

    @classmethod
    def of(cls, function: Callable[..., Sequence[tf.Tensor]], *specs: tf.TensorSpec) -> Body:
        inputs = list(map(placeholder, specs))
        return cls(inputs, function(*inputs))


@dataclasses.dataclass(frozen=True)
class Operator:
    """Its outputs are placeholders."""

    type: str
    inputs: Sequence[tf.Tensor]
    outputs: Sequence[tf.Tensor]
    attributes: Mapping[str, object]


def placeholder(spec: tf.TensorSpec) -> tf.Tensor:
    return tf.compat.v1.placeholder(spec.dtype, spec.shape)


def like(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def operator(
    type_: str, inputs: Sequence[object], specs: Sequence[tf.TensorSpec], **attributes: object
) -> list[tf.Tensor]:
    """The outputs of an ONNX operator, which have the types and shapes in `specs`."""
    outputs = list(map(placeholder, specs))
    tensors = list(map(tf.convert_to_tensor, inputs))
    tf.compat.v1.add_to_collection(_COLLECTION, Operator(type_, tensors, outputs, attributes))
    return outputs


def operators_of(graph: tf.Graph) -> dict[str, Operator]:
    """By the name of each of their outputs."""
    found = graph.get_collection(_COLLECTION)
    return {output.name: each for each in found for output in each.outputs}


def cut(texts: tf.Tensor, mark: str) -> tuple[tf.Tensor, tf.Tensor]:
    """What comes before the first `mark`, and what comes after it."""
    parts = split(texts, mark, 2)
    return parts[..., 0], parts[..., 1]


def strip(texts: tf.Tensor) -> tf.Tensor:
    """Without plain spaces at either end."""
    return split(texts, "", 1)[..., 0]


def lower(texts: tf.Tensor) -> tf.Tensor:
    """With ASCII's letters in lower case. "C" is the one locale that every system has."""
    flat = tf.concat([[""], tf.reshape(texts, [-1])], 0)  # The operator refuses an empty vector.
    settings = {"case_change_action": "LOWER", "is_case_sensitive": 1, "locale": "C"}
    (lowered,) = operator("StringNormalizer", [flat], [like(flat)], **settings)
    return tf.ensure_shape(tf.reshape(lowered[1:], tf.shape(texts)), texts.shape)


def split(texts: tf.Tensor, mark: str, count: int | None = None) -> tf.Tensor:
    """All the parts, or `count` of them, along a new last axis that is padded with ""."""
    specs = tf.TensorSpec([*texts.shape, None], tf.string), tf.TensorSpec(texts.shape, tf.int64)
    limit = {"maxsplit": count - 1} if count else {}
    parts, _ = operator("StringSplit", [texts], specs, delimiter=mark, **limit)
    spare = tf.fill(tf.shape(texts), "")[..., None]
    return tf.concat([parts, *[spare] * (count or 1)], -1)

"""Export outputs that suit the receiver they are exported with.

TensorFlow Serving's Classify and Regress calls take serialised Examples and nothing else. For
any other receiver, `serving_default` becomes the Predict signature.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Mapping
from typing import TypeAlias

import tensorflow as tf

from estkit.base import Predictions
from estkit.bridge import deprecations

DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
PREDICT = "predict"

Outputs: TypeAlias = dict[str, tf.estimator.export.ExportOutput]


class _ForExamples(tf.estimator.export.ExportOutput):
    fallback: tf.estimator.export.PredictOutput | None = None

    @deprecations.silenced()
    def as_signature_def(self, receiver_tensors: Mapping[str, tf.Tensor]) -> object:
        if _takes_examples(receiver_tensors):
            return super().as_signature_def(receiver_tensors)
        if self.fallback is None:
            # Estimator logs this and leaves the signature out.
            raise ValueError("Classify and Regress signatures need a receiver of tf.Examples.")
        return self.fallback.as_signature_def(receiver_tensors)


class ClassificationSignature(_ForExamples, tf.estimator.export.ClassificationOutput):
    """A Classify signature, where the receiver allows one."""


class RegressionSignature(_ForExamples, tf.estimator.export.RegressionOutput):
    """A Regress signature, where the receiver allows one."""


def export_outputs(for_examples: Mapping[str, _ForExamples], predictions: Predictions) -> Outputs:
    """`for_examples`, `predict`, and a default that is the first of them to fit the receiver."""
    predict = tf.estimator.export.PredictOutput(dict(predictions))
    default = copy.copy(next(iter(for_examples.values()), predict))
    default.fallback = predict
    return {**for_examples, DEFAULT: default, PREDICT: predict}


def _takes_examples(receiver_tensors: Mapping[str, tf.Tensor]) -> bool:
    """Whether the only input is a string, and is read neither as text nor as a SequenceExample."""
    inputs = list(receiver_tensors.values())
    if len(inputs) != 1 or not isinstance(inputs[0], tf.Tensor) or inputs[0].dtype != tf.string:
        return False
    graph = inputs[0].graph.as_graph_def()
    nodes = itertools.chain(graph.node, *(each.node_def for each in graph.library.function))
    parsers = {node.op for node in nodes if node.op.startswith("Parse") and "Example" in node.op}
    if any("Sequence" in parser for parser in parsers):
        return False  # An Example would parse, as a SequenceExample whose sequences are empty.
    return bool(parsers) or not inputs[0].consumers()

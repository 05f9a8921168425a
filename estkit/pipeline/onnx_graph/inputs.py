"""The graph's inputs, and the model inputs that the run's encoders make of them."""

from __future__ import annotations

import dataclasses
from typing import final

import numpy as np
import tensorflow as tf

from estkit.columns import graph, onnx_ops
from estkit.columns.encoder import ModelInputs
from estkit.columns.requests import read_onnx
from estkit.columns.text.spellings import WordForms
from estkit.columns.text.words import RawTextEncoder, WordEncoder
from estkit.errors import UsageError
from estkit.export.inputs import input_names
from estkit.formats.arrays import padding_value
from estkit.pipeline.encoding import LENGTH_KEY, Encoding
from estkit.runtime import padding


@final
class GraphInputs:
    """Reads all of a run's columns but a transformer's text. `names` has each one's input.

    Attributes:
        inputs: The graph's, by name.
        forms: What makes those that hold words.
    """

    def __init__(self, encoding: Encoding) -> None:
        tf.compat.v1.add_to_collection(graph.FOR_ONNX, True)
        encoders = tuple(e for e in encoding.encoders if not isinstance(e, RawTextEncoder))
        self._specs = encoding.specs()
        self.names = input_names(column.name for column in encoding.columns)
        self._encoding = dataclasses.replace(encoding, encoders=encoders)
        self.inputs: dict[str, tf.Tensor] = {}
        self.forms: list[WordForms] = []

    def add_input(self, name: str, spec: tf.TypeSpec) -> tf.Tensor:
        if name in self.inputs:
            raise UsageError(f"column {name!r} has the name of another of the graph's inputs")
        self.inputs[name] = onnx_ops.placeholder(spec)
        return self.inputs[name]

    def model_inputs(self) -> ModelInputs:
        encoding, values = self._encoding, self._values()
        encoded = {k: v for e in encoding.encoders for k, v in e.encode_onnx(values).items()}
        lengths = {each.key: padding.row_lengths(values[each.name]) for each in encoding.sequences}
        if keys := encoding.step_keys:
            encoded[LENGTH_KEY] = tf.reduce_max([lengths[key] for key in keys], axis=0)
            lengths |= dict.fromkeys(keys, encoded[LENGTH_KEY])
        resized = {key: _resized(encoded[key], lengths[key]) for key in lengths}
        return encoding.expand(encoded | resized, None)

    def _values(self) -> dict[str, tf.Tensor]:
        """What each encoder takes. The runtime takes words apart, and the graph reads the rest."""
        words, fed = dict[str, tf.Tensor](), dict[str, tf.Tensor]()
        for encoder in self._encoding.encoders:
            if isinstance(encoder, WordEncoder):
                self.forms.append(forms := encoder.forms(self.names[encoder.name]))
                spec = tf.TensorSpec([None, None, forms.width], tf.string)
                words[encoder.name] = self.add_input(forms.input, spec)
            else:
                fed |= {n: self.add_input(self.names[n], self._specs[n]) for n in encoder.specs()}
        return words | read_onnx([c for c in self._encoding.columns if c.name in fed], fed)


def _resized(steps: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[batch, time, width], cut or padded to the longest row and to at least one step."""
    change = tf.maximum(tf.reduce_max(lengths), 1) - tf.shape(steps)[1]
    filler = np.array(padding_value(steps.dtype), steps.dtype.as_numpy_dtype)
    padded = tf.pad(steps, [[0, 0], [0, tf.maximum(change, 0)], [0, 0]], constant_values=filler)
    kept = tf.gather(padded, tf.range(tf.shape(steps)[1] + change), axis=1)
    return tf.ensure_shape(kept, [None, None, steps.shape[2]])

"""The graph's inputs, and the first stage of encoding them: all that `Encoding.encode` gives."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import final

import numpy as np
import tensorflow as tf

from estkit import padding
from estkit.data.values.numbers import LARGEST
from estkit.errors import UsageError, listing
from estkit.export.onnx_runtime.words import WordForms
from estkit.layers.tables import lookup
from estkit.padded import LAST_GAP
from estkit.pipeline.encoding import LENGTH_KEY, ModelInputs, words
from estkit.pipeline.encoding.categories import _LEADING_ZEROS, Categories
from estkit.pipeline.encoding.numbers import Numbers
from estkit.pipeline.encoding.series import Series
from estkit.pipeline.encoding.text import MAX_TEXT_WORDS, RawText
from estkit.pipeline.encoding.words import Words
from estkit.pipeline.onnx_graph import dates, native, strings
from estkit.pipeline.store import Run
from estkit.runtime.checks import checked


@final
class Columns:
    """Reads all of a run's columns but a transformer's text. `names` has each one's input.

    Attributes:
        inputs: The graph's, by name.
        forms: What makes those that hold words.
    """

    def __init__(self, run: Run, names: Mapping[str, str]) -> None:
        self._run, self.names = run, names
        self.inputs: dict[str, tf.Tensor] = {}
        self.forms: list[WordForms] = []
        self._encoded: dict[str, tf.Tensor] = {}
        self._lengths: dict[str, tf.Tensor] = {}

    def add_input(self, name: str, spec: tf.TypeSpec) -> tf.Tensor:
        if name in self.inputs:
            raise UsageError(f"column {name!r} has the name of another of the graph's inputs")
        self.inputs[name] = native.placeholder(spec)
        return self.inputs[name]

    def model_inputs(self) -> ModelInputs:
        encoders = tuple(e for e in self._run.encoding.encoders if not isinstance(e, RawText))
        for encoder in encoders:
            match encoder:
                case Numbers():
                    self._numbers(encoder)
                case Categories():
                    self._categories(encoder)
                case Series():
                    self._series(encoder)
                case Words():
                    self._words(encoder)
                case _:
                    kind = type(encoder).__name__
                    raise UsageError(f"the encoder {kind} of {listing(encoder.specs())} is unknown")
        encoding = dataclasses.replace(self._run.encoding, encoders=encoders)
        if keys := encoding.step_keys:
            longest = tf.reduce_max([self._lengths[key] for key in keys], axis=0)
            self._lengths |= dict.fromkeys(keys, longest)
            self._encoded[LENGTH_KEY] = longest
        for key, lengths in self._lengths.items():
            self._encoded[key] = _resized(self._encoded[key], lengths)
        return encoding.expand(self._encoded, None)

    def _raw(self, column: str) -> tf.Tensor:
        return self.add_input(self.names[column], self._run.encoding.specs()[column])

    def _numbers(self, encoder: Numbers) -> None:
        values = []
        if encoder.names:
            block = _finite(tf.stack(list(map(self._raw, encoder.names))), encoder.names)
            values += tf.unstack(block)
        for name, time_zone in zip(encoder.date_names, encoder.time_zones, strict=True):
            values += dates.parts(self._raw(name), name, time_zone)
        # To the encoder, the parts of the dates are further numbers.
        keys = list(map(str, range(len(values))))
        plain = dataclasses.replace(encoder, names=keys, date_names=[], time_zones=[])
        self._encoded |= plain.encode(dict(zip(keys, values, strict=True)))

    def _categories(self, encoder: Categories) -> None:
        vocabularies = dict(encoder.vocabularies)
        columns = {column.name: column for column in self._run.schema.features}
        spelled = strings.read_categories(
            tf.stack(list(map(self._raw, vocabularies)), axis=1),
            [columns[name] for name in vocabularies],
            (value for values in vocabularies.values() for value in values),
        )
        raw = dict(zip(vocabularies, spelled, strict=True))
        for name in encoder.zero_padded:
            raw[name] = strings.without_leading_zeros(raw[name], _LEADING_ZEROS[0])
            vocabularies[name] = [re.sub(*_LEADING_ZEROS, value) for value in vocabularies[name]]
        plain = dataclasses.replace(encoder, vocabularies=vocabularies, zero_padded=[])
        self._encoded |= plain.encode(raw)

    def _series(self, encoder: Series) -> None:
        values, width = _finite(self._raw(encoder.name), [encoder.name]), len(encoder.means)
        self._lengths[encoder.key] = padding.row_lengths(values)
        is_gap = tf.equal(values, LAST_GAP["f"])
        values = tf.where(is_gap, tf.constant(np.nan, values.dtype), values)
        # Each step is encoded by itself, so the padding may pass for the steps of one long row.
        steps = tf.RaggedTensor.from_row_splits(
            tf.reshape(values, [-1, width]), [0, 0], None, False
        )
        encoded = encoder.encode({encoder.name: steps})[encoder.key].values
        shape = tf.shape(values)
        self._encoded[encoder.key] = tf.reshape(encoded, [shape[0], shape[1], width])

    def _words(self, encoder: Words) -> None:
        source = word_forms(encoder, self.names[encoder.name])
        self.forms.append(source)
        forms = self.add_input(source.input, tf.TensorSpec([None, None, source.width], tf.string))
        word_ids = lookup(encoder.words, default=len(encoder.words))(forms[..., :1])
        ids = tf.concat([word_ids, lookup(encoder.pieces)(forms[..., 1:])], axis=2)
        shapes = forms[..., -1]  # Even an empty token has one.
        self._encoded[encoder.key] = tf.where(padding.is_present(shapes)[..., None], ids, -1)
        self._lengths[encoder.key] = padding.row_lengths(shapes)


def _finite(values: tf.Tensor, columns: list[str]) -> tf.Tensor:
    problem = f"A value of {listing(columns, 3)} is infinite or beyond {LARGEST:.1e}."
    is_sound = tf.reduce_all(~(tf.abs(values) > LARGEST))
    return checked(values, is_sound, problem, "Send NaN if it is unknown.")


def _resized(steps: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[batch, time, width], cut or padded to the longest row and to at least one step."""
    change = tf.maximum(tf.reduce_max(lengths), 1) - tf.shape(steps)[1]
    filler = np.array(padding.padding_value(steps.dtype), steps.dtype.as_numpy_dtype)
    padded = tf.pad(steps, [[0, 0], [0, tf.maximum(change, 0)], [0, 0]], constant_values=filler)
    kept = tf.gather(padded, tf.range(tf.shape(steps)[1] + change), axis=1)
    return tf.ensure_shape(kept, [None, None, steps.shape[2]])


def word_forms(encoder: Words, name: str) -> WordForms:
    """The steps of `words.split_text` and `words._forms`, for the runtime to take."""
    visible = [] if encoder.keeps_invisible else [(words._INVISIBLE, "")]
    breaks = [("\N{ZERO WIDTH SPACE}", " "), *visible] if visible else []
    dotless = [*visible, ("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I")] if visible else []
    return WordForms(
        name=name,
        is_text=encoder.is_text,
        most_words=MAX_TEXT_WORDS,
        input=f"{name}/forms",
        text_rules=[*breaks, (r"\pZ", " "), (words._STANDS_ALONE, r" \1 ")],
        word_rules=dotless,
        shape_rules=list(words._SHAPE_RULES),
        prefix_lengths=list(words._PREFIX_LENGTHS),
        suffix_lengths=list(words._SUFFIX_LENGTHS),
    )

"""The encoders of all of a schema's columns, fitted together and stored together."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, final

import pyarrow as pa
import tensorflow as tf

from estkit import files
from estkit.data import Kind, Schema, Task
from estkit.errors import UsageError
from estkit.pipeline.encoding.base import Encoder, Fitter, ModelInputs, Tensors
from estkit.pipeline.encoding.categories import Categories, CategoriesFitter
from estkit.pipeline.encoding.numbers import Numbers, NumbersFitter
from estkit.pipeline.encoding.sequences import SequenceEncoder, SequenceFitter
from estkit.pipeline.encoding.series import Series, SeriesFitter
from estkit.pipeline.encoding.statistics import Sample, mean_and_scale
from estkit.pipeline.encoding.words import Words, WordsFitter

FORMAT_VERSION = 1
LENGTH_KEY = "length"

_ENCODERS = {"numbers": Numbers, "categories": Categories, "words": Words, "series": Series}


@final
@dataclasses.dataclass(frozen=True)
class Encoding:
    encoders: tuple[Encoder, ...]
    label_mean: float = 0.0
    label_scale: float = 1.0

    @property
    def recurrent_keys(self) -> list[str]:
        """The sequences that the RNN reads; none means that the model is a DNN."""
        return [e.key for e in self.encoders if isinstance(e, SequenceEncoder) and e.recurrent]

    def specs(self) -> dict[str, tf.TypeSpec]:
        return {name: spec for e in self.encoders for name, spec in e.specs().items()}

    def encode(self, raw: Tensors) -> dict[str, Any]:
        encoded = {key: value for e in self.encoders for key, value in e.encode(raw).items()}
        if self.recurrent_keys:
            lengths = [encoded[key].row_lengths() for key in self.recurrent_keys]
            encoded[LENGTH_KEY] = tf.cast(tf.reduce_max(lengths, axis=0), tf.int32)
        return encoded

    def expand(self, encoded: Tensors, seed: tf.Tensor | None) -> ModelInputs:
        inputs = ModelInputs()
        for index, encoder in enumerate(self.encoders):
            encoder.expand(encoded, inputs, None if seed is None else seed + [index, 0])  # noqa: RUF005
        return inputs

    def save(self, path: files.PathLike) -> None:
        names = {kind: name for name, kind in _ENCODERS.items()}
        encoders = [{"type": names[type(e)], **vars(e)} for e in self.encoders]
        files.write_json(path, {**vars(self), "encoders": encoders}, FORMAT_VERSION)

    @classmethod
    def load(cls, path: files.PathLike) -> Encoding:
        content = files.read_json(path, dict, FORMAT_VERSION)
        encoders = tuple(_ENCODERS[e.pop("type")](**e) for e in content.pop("encoders"))
        return cls(encoders, **content)


def fit_encoding(schema: Schema, batches: Iterable[pa.RecordBatch], model: str) -> Encoding:
    """Learns vocabularies and scales from training rows. `model` is "auto", "dnn" or "rnn"."""
    label = schema.label
    assert label is not None
    fitters, targets = _fitters(schema), Sample(1)
    for batch in batches:
        for fitter in fitters:
            fitter.update(batch)
        if label.task is Task.REGRESSION:
            targets.add(batch[label.name].to_numpy()[:, None])
    sequences = [fitter for fitter in fitters if isinstance(fitter, SequenceFitter)]
    recurrent = _choose_recurrent(sequences, model, label.aligned_with)
    encoders = [
        dataclasses.replace(fitter.finish(), recurrent=True)  # type: ignore[type-var]
        if fitter in recurrent
        else fitter.finish()
        for fitter in fitters
    ]
    return Encoding(tuple(encoders), *mean_and_scale(targets.rows()))


def _fitters(schema: Schema) -> list[Fitter]:
    named = {kind: [c.name for c in schema.features if c.kind is kind] for kind in Kind}
    fitters: list[Fitter] = []
    if named[Kind.NUMBER] or named[Kind.DATE]:
        fitters.append(NumbersFitter(named[Kind.NUMBER], named[Kind.DATE]))
    if named[Kind.CATEGORY]:
        fitters.append(CategoriesFitter(named[Kind.CATEGORY]))
    for index, column in enumerate(schema.features):
        # Keys become variable names, which allow fewer characters than column names do.
        key = f"sequence_{index}"
        if column.kind is Kind.NUMERIC_SEQUENCE:
            fitters.append(SeriesFitter(column.name, key, column.width))
        elif column.kind in (Kind.TEXT, Kind.TOKENS):
            fitters.append(WordsFitter(column.name, key, column.kind is Kind.TEXT))
    return fitters


def _choose_recurrent(
    sequences: list[SequenceFitter], model: str, tagged: str | None
) -> list[SequenceFitter]:
    """The tagged or else the longest sequence, with all that are as long as it in every row."""
    if model == "dnn":
        if tagged:
            raise UsageError("Tagging needs an RNN. Leave out --model dnn.")
        return []
    if model == "rnn" and not sequences:
        raise UsageError("An RNN needs a column of text or of lists. Leave out --model rnn.")
    if tagged:
        candidates = [s for s in sequences if s.name == tagged]
    elif model == "auto":
        candidates = [s for s in sequences if not (isinstance(s, SeriesFitter) and s.is_vector)]
    else:
        candidates = sequences
    if not candidates:
        return []
    main = max(candidates, key=lambda sequence: sequence.steps)
    return [s for s in sequences if s.lengths_checksum == main.lengths_checksum]

"""The encoders of all of a schema's columns, fitted together and stored together."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import final

import msgspec
import pyarrow as pa
import tensorflow as tf

from estkit import files, padding
from estkit.base import Feature, Features
from estkit.data import Kind, Schema
from estkit.data.values import zones
from estkit.errors import UsageError
from estkit.pipeline.encoding.base import Encoder, Fitter, ModelInputs
from estkit.pipeline.encoding.categories import Categories, CategoriesFitter
from estkit.pipeline.encoding.numbers import Numbers, NumbersFitter
from estkit.pipeline.encoding.sequences import SequenceColumn, SequenceEncoder, SequenceFitter
from estkit.pipeline.encoding.series import Series, SeriesFitter
from estkit.pipeline.encoding.statistics import Sample, mean_and_scale, needs_float64
from estkit.pipeline.encoding.text import RawText
from estkit.pipeline.encoding.words import Words, WordsFitter

FORMAT_VERSION = 3
LENGTH_KEY = "length"

_UNSEEN_IN_VERSION_1 = 0.2
_ENCODERS = {
    "numbers": Numbers,
    "categories": Categories,
    "words": Words,
    "series": Series,
    "text": RawText,
}


@final
@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a run's columns become model inputs.

    Attributes:
        label_mean: The centre of a numeric label.
        label_scale: Its spread.
        label_float64: Whether its predictions need float64, which float32 would blur.
    """

    encoders: tuple[Encoder, ...]
    label_mean: float = 0.0
    label_scale: float = 1.0
    label_float64: bool = False

    @property
    def sequences(self) -> list[SequenceEncoder]:
        """The encoders of text and of lists."""
        return [each for each in self.encoders if isinstance(each, SequenceEncoder)]

    @property
    def step_keys(self) -> list[str]:
        """Of the sequences that the model reads step by step."""
        return [each.key for each in self.sequences if each.recurrent]

    @property
    def steps_hold_words(self) -> bool:
        """Whether any of those is text or tokens."""
        return any(isinstance(each, Words) and each.recurrent for each in self.sequences)

    @property
    def step_channels(self) -> int:
        """How many numbers each step has."""
        return sum(len(e.means) for e in self.sequences if isinstance(e, Series) and e.recurrent)

    def specs(self) -> dict[str, tf.TypeSpec]:
        """The raw columns that `encode` reads."""
        return {name: spec for e in self.encoders for name, spec in e.specs().items()}

    def encode(self, raw: Features) -> dict[str, Feature]:
        """The costly stage, whose compact result training keeps between epochs."""
        encoded = {key: value for e in self.encoders for key, value in e.encode(raw).items()}
        if self.step_keys:
            lengths = [encoded[key].row_lengths() for key in self.step_keys]
            encoded[LENGTH_KEY] = tf.cast(tf.reduce_max(lengths, axis=0), tf.int32)
        return encoded

    def expand(self, encoded: Features, seed: tf.Tensor | None) -> ModelInputs:
        """The cheap stage, run on every padded batch. `seed` is given in training only."""
        inputs = ModelInputs()
        if self.step_keys:
            inputs.length_key, inputs.features[LENGTH_KEY] = LENGTH_KEY, encoded[LENGTH_KEY]
        for index, encoder in enumerate(self.encoders):
            encoder.expand(encoded, inputs, None if seed is None else seed + [index, 0])  # noqa: RUF005
        return inputs

    def save(self, path: files.PathLike) -> None:
        """Writes encoding.json."""
        names = {kind: name for name, kind in _ENCODERS.items()}
        encoders = [{"type": names[type(e)], **vars(e)} for e in self.encoders]
        files.write_json(path, {**vars(self), "encoders": encoders}, FORMAT_VERSION)

    @classmethod
    def load(cls, path: files.PathLike) -> Encoding:
        """Reads what `save` wrote."""
        content = files.read_json(path, _EncodingFile, FORMAT_VERSION, _MIGRATIONS)
        try:
            encoders = [msgspec.convert(e, _ENCODERS[e["type"]]) for e in content.encoders]
        except (msgspec.ValidationError, KeyError) as error:
            raise UsageError(f"{path} has a damaged encoder ({error}). Restore it.") from None
        return cls(**{**vars(content), "encoders": tuple(encoders)})


@final
@dataclasses.dataclass(frozen=True)
class _EncodingFile:
    encoders: list[files.Json]
    label_mean: float
    label_scale: float
    label_float64: bool


def _from_version_1(content: files.Json) -> files.Json:
    """It was all float32, matched codes exactly, and had no waves, wide part or unseen counts."""
    for encoder in content.get("encoders", ()):
        match encoder.get("type"):
            case "numbers":
                encoder["wave_weight"] = 0.0
            case "categories":
                encoder["embedded"] = None
                encoder["unseen_shares"] = [_UNSEEN_IN_VERSION_1] * len(encoder["vocabularies"])
                encoder["zero_padded"] = []
            case "words":
                encoder |= {"unseen_share": _UNSEEN_IN_VERSION_1, "keeps_invisible": True}
            case "series":
                encoder["float64"] = False
    return {**content, "label_float64": False}


def _from_version_2(content: files.Json) -> files.Json:
    """It dropped the zones of dates."""
    for encoder in content.get("encoders", ()):
        if encoder.get("type") == "numbers":
            encoder["time_zones"] = [zones.IGNORED] * len(encoder.get("date_names", ()))
    return content


_MIGRATIONS = {1: _from_version_1, 2: _from_version_2}


@final
class EncodingFitter:
    """Learns vocabularies and scales from the training rows."""

    def __init__(self, schema: Schema) -> None:
        assert schema.label is not None
        self._label = schema.label
        self._fitters, self._targets = _fitters(schema), Sample(1)

    @property
    def sequences(self) -> list[SequenceColumn]:
        """What the rows so far show of each column of text or of lists."""
        return [each.column() for each in self._fitters if isinstance(each, SequenceFitter)]

    def update(self, batch: pa.RecordBatch) -> None:
        for fitter in self._fitters:
            fitter.update(batch)
        if not self._label.classes:
            self._targets.add(batch[self._label.name].to_numpy()[:, None])

    def finish(
        self, step_inputs: Collection[SequenceColumn] = (), raw_text: bool = False
    ) -> Encoding:
        """The encoding for a model that reads `step_inputs` step by step, or as `raw_text`."""
        names = {column.name for column in step_inputs}

        def finished(fitter: Fitter) -> Encoder:
            if not (isinstance(fitter, SequenceFitter) and fitter.name in names):
                return fitter.finish()
            if raw_text and isinstance(fitter, WordsFitter):
                return fitter.raw()
            return dataclasses.replace(fitter.finish(), recurrent=True)

        encoders = map(finished, self._fitters)
        mean, scale = mean_and_scale(self._targets.rows())
        return Encoding(tuple(encoders), mean, scale, needs_float64(mean, scale))

    def extend(self, encoding: Encoding) -> Encoding:
        """In place of `finish`, for a warm start: the same scales, and vocabularies that grow."""
        pairs = zip(encoding.encoders, self._fitters, strict=True)
        grown = tuple(encoder.grown(fitter) for encoder, fitter in pairs)
        return dataclasses.replace(encoding, encoders=grown)


def pad(encoded: Features, aligned_keys: Collection[str]) -> dict[str, tf.Tensor]:
    """Dense tensors of at least one step. Those of `aligned_keys` are all equally long."""
    dense = dict(encoded)
    for key, value in encoded.items():
        if isinstance(value, tf.RaggedTensor):
            lengths = encoded[LENGTH_KEY] if key in aligned_keys else value.row_lengths()
            dense[key] = padding.to_padded(value, tf.maximum(tf.reduce_max(lengths), 1))
    return dense


def _fitters(schema: Schema) -> list[Fitter]:
    named = {kind: [c.name for c in schema.features if c.kind is kind] for kind in Kind}
    fitters: list[Fitter] = []
    if named[Kind.NUMBER] or named[Kind.DATE]:
        time_zones = {c.name: c.time_zone for c in schema.features if c.kind is Kind.DATE}
        label_is_number = not (schema.label and schema.label.classes)
        fitters.append(NumbersFitter(named[Kind.NUMBER], time_zones, label_is_number))
    if named[Kind.CATEGORY]:
        fitters.append(CategoriesFitter(named[Kind.CATEGORY]))
    for index, column in enumerate(schema.features):
        # Keys become variable names, which allow fewer characters than column names do.
        key = f"sequence_{index}"
        if column.kind is Kind.NUMERIC_SEQUENCE:
            fitters.append(SeriesFitter(column.name, key, column.width, bool(schema.sequence_by)))
        elif column.kind in (Kind.TEXT, Kind.TOKENS):
            fitters.append(WordsFitter(column.name, key, column.kind is Kind.TEXT))
    return fitters

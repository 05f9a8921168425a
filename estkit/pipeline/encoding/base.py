"""What every encoder does, and how one is fitted."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.arrays import Arrays
from estkit.base import FeatureColumn, Features

# A rare id's gradient is one row's share of a batch, so with a value of 1 it would hardly move.
_WIDE_VALUE = 12.0


@final
@dataclasses.dataclass
class ModelInputs:
    """Features for a model_fn, with the feature columns that read them.

    Attributes:
        context_columns: One value for each row.
        sequence_columns: One for each step, if the model's family reads any steps.
        length_key: The feature with each row's number of those steps.
        text_key: The feature with the words, for a family that tokenises them itself.
        linear_columns: Those of a wide part.
    """

    features: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
    context_columns: list[FeatureColumn] = dataclasses.field(default_factory=list)
    sequence_columns: list[FeatureColumn] = dataclasses.field(default_factory=list)
    length_key: str | None = None
    text_key: str | None = None
    linear_columns: list[FeatureColumn] = dataclasses.field(default_factory=list)

    def add_numbers(self, key: str, values: tf.Tensor) -> None:
        """Adds `[batch, width]` numbers to the context, or `[batch, time, width]` to the steps."""
        self.features[key] = values
        shape = (values.shape[-1],)
        if values.shape.rank == 2:
            self.context_columns.append(tf.feature_column.numeric_column(key, shape))
        else:
            self.sequence_columns.append(tf.feature_column.sequence_numeric_column(key, shape))

    def add_ids(
        self, key: str, ids: tf.Tensor, *, count: int, dimension: int, per_step: bool
    ) -> None:
        """Adds ids below `count` to be embedded. Those of one row, or of one step, are summed."""
        self.features[key] = ids
        if per_step:
            identity, columns = (
                tf.feature_column.sequence_categorical_column_with_identity,
                self.sequence_columns,
            )
        else:
            identity, columns = (
                tf.feature_column.categorical_column_with_identity,
                self.context_columns,
            )
        columns.append(tf.feature_column.embedding_column(identity(key, count), dimension, "sqrtn"))

    def add_wide_ids(self, key: str, ids: tf.Tensor, *, count: int) -> None:
        """Adds one id for each row to the wide part."""
        weight_key = f"{key}_weight"
        self.features |= {key: ids, weight_key: tf.fill(tf.shape(ids), _WIDE_VALUE)}
        column = tf.feature_column.categorical_column_with_identity(key, count)
        self.linear_columns.append(
            tf.feature_column.weighted_categorical_column(column, weight_key)
        )


def repeated_columns(matrix: tf.Tensor, owners: np.ndarray) -> tf.Tensor:
    """`matrix[:, owners]`. A gather copies rows whole, but columns one value at a time."""
    return tf.transpose(tf.gather(tf.transpose(matrix), owners))


class Oddity(NamedTuple):
    """Which of a column's values have a problem, and the share that had it in training."""

    column: str
    problem: str
    flags: np.ndarray
    usual_share: float = 0.0


UNSEEN = "not among those seen in training"
FAR = "far outside the training range"


class Encoder(abc.ABC):
    """Turns raw columns into model inputs, in two stages that are both part of the export.

    Encoders are frozen dataclasses of JSON values, which is how they are stored.
    """

    @abc.abstractmethod
    def specs(self) -> dict[str, tf.TypeSpec]:
        """The raw columns that `encode` reads."""

    @abc.abstractmethod
    def encode(self, raw: Features) -> Features:
        """The costly stage, whose compact result training caches between epochs."""

    @abc.abstractmethod
    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        """The cheap stage, run on every padded batch. `seed` is given in training only."""

    @abc.abstractmethod
    def oddities(self, batch: pa.RecordBatch, encoded: Arrays) -> Iterator[Oddity]:
        """Marks the values that training has not prepared the model for, missing ones apart."""

    def grown(self, fitter: Fitter) -> Encoder:
        """For a warm start: with the values that only `fitter` has seen, after its own."""
        return self


class Fitter(abc.ABC):
    """Gathers an encoder's statistics from the training rows, in bounded memory."""

    @abc.abstractmethod
    def update(self, batch: pa.RecordBatch) -> None: ...

    @abc.abstractmethod
    def finish(self) -> Encoder: ...

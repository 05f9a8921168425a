"""Numbers and dates: each standardised, spread over quantile bins, and made into waves."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import final

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.arrays import Arrays
from estkit.base import Features
from estkit.data.values import cells
from estkit.pipeline.encoding import dates
from estkit.pipeline.encoding.base import (
    FAR,
    Encoder,
    Fitter,
    ModelInputs,
    Oddity,
    repeated_columns,
)
from estkit.pipeline.encoding.graph_function import GraphFunction
from estkit.pipeline.encoding.statistics import Sample, mean_and_scale

MAX_DEVIATIONS = 6.0
_MAX_TOTAL_BINS = 1024
_MAX_BINS = 128
_MAX_BIN_WEIGHT = 6.0
_OCTAVES = 8
_FEWEST_BINS_FOR_WAVES = 8
_MOST_COLUMNS_FOR_WAVES = 64
_FEWEST_CLASS_LABELS_FOR_WAVES = 10_000
_ZONED = "in a time zone, and are read in UTC because no date in training had one"

_Zones = dict[str, str | None]  # by column


@final
@dataclasses.dataclass(frozen=True)
class Numbers(Encoder):
    """All of a table's numbers at once, so that the graph does not grow with their count.

    The lists of statistics have an entry for each of `names`, then for each part of each date.

    Attributes:
        time_zones: For each date, the zone whose clock gives its parts.
        bin_weight: The size of the piecewise-linear bins, beside the standardised value.
        wave_weight: That of the sines and cosines of a value's rank, which show finer detail.
    """

    names: list[str]
    date_names: list[str]
    time_zones: list[str | None]
    means: list[float]
    scales: list[float]
    edges: list[list[float]]
    median_positions: list[float]
    sometimes_missing: list[int]
    bin_weight: float
    wave_weight: float

    def specs(self) -> dict[str, tf.TypeSpec]:
        return _specs(self.names, self.date_names)

    def encode(self, raw: Features) -> Features:
        time_zones = dict(zip(self.date_names, self.time_zones, strict=True))
        values = _matrix(self.names, time_zones, raw)
        missing = tf.math.is_nan(values)
        deviations = (values - np.array(self.means)) / np.array(self.scales)
        deviations = tf.clip_by_value(deviations, -MAX_DEVIATIONS, MAX_DEVIATIONS)
        flags = tf.gather(missing, np.array(self.sometimes_missing, np.int32), axis=1)
        plain = [tf.where(missing, np.float64(0), deviations), tf.cast(flags, tf.float64)]
        positions = tf.where(missing, np.array(self.median_positions), self._positions(values))
        return {
            "numbers": tf.cast(tf.concat(plain, axis=1), tf.float32),
            "positions": tf.cast(positions, tf.float32),
        }

    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        inputs.add_numbers("numbers", encoded["numbers"])
        bins = np.array([len(edges) - 1 for edges in self.edges])
        bins[bins < 2] = 0  # a single bin would repeat the standardised value
        if not bins.any():
            return
        owner = np.repeat(np.arange(len(bins)), bins)
        start = np.concatenate([np.arange(count) for count in bins])
        # Each bin is a ramp from 0 to 1, shifted so that the median gives zeros.
        at_median = np.clip(np.array(self.median_positions)[owner] - start, 0, 1)
        offsets = repeated_columns(encoded["positions"], owner) - (start + at_median)
        ramps = tf.minimum(tf.maximum(offsets, -at_median), 1 - at_median)
        inputs.add_numbers("bins", ramps * (self.bin_weight / np.sqrt(bins[owner])))
        if self.wave_weight and len(detailed := np.flatnonzero(bins >= _FEWEST_BINS_FOR_WAVES)):
            ranks = tf.gather(encoded["positions"], detailed, axis=1) / bins[detailed]
            angles = ranks[:, :, None] * (np.pi * 2.0 ** np.arange(_OCTAVES))
            angles = tf.reshape(angles, [-1, len(detailed) * _OCTAVES])
            waves = tf.concat([tf.cos(angles), tf.sin(angles)], 1)
            inputs.add_numbers("waves", waves * (self.wave_weight / _OCTAVES**0.5))

    def oddities(self, batch: pa.RecordBatch, encoded: Arrays) -> Iterator[Oddity]:
        # Of a date's parts, the first is the day itself.
        first_parts = range(len(self.names), len(self.means), len(dates.PARTS))
        indices = [*range(len(self.names)), *first_parts]
        for name, index in zip(self.names + self.date_names, indices, strict=True):
            position, ends = encoded["positions"][:, index], (0, len(self.edges[index]) - 1)
            far = (abs(encoded["numbers"][:, index]) >= MAX_DEVIATIONS) & np.isin(position, ends)
            yield Oddity(name, FAR, far[batch[name].is_valid().to_numpy(zero_copy_only=False)])
        for name, time_zone in zip(self.date_names, self.time_zones, strict=True):
            if time_zone is None:
                yield Oddity(name, _ZONED, cells.matches(batch[name].drop_null(), r"[+-]..:..$"))

    def grown(self, fitter: Fitter) -> Numbers:
        """With the zones of a model that had none."""
        assert isinstance(fitter, NumbersFitter)
        return dataclasses.replace(self, time_zones=fitter.finish().time_zones)

    def _positions(self, values: tf.Tensor) -> tf.Tensor:
        """Where each value lies among its edges: 2.5 is halfway from the third to the fourth."""
        longest = max(map(len, self.edges))
        edges = np.array([row + [np.inf] * (longest + 1 - len(row)) for row in self.edges])
        columns = tf.maximum(tf.transpose(values), edges[:, :1])
        index = tf.clip_by_value(tf.searchsorted(edges, columns, side="right") - 1, 0, longest - 1)
        index = tf.minimum(index, [[len(row) - 1] for row in self.edges])
        low = tf.gather(edges, index, batch_dims=1)
        high = tf.gather(edges, index + 1, batch_dims=1)
        fraction = tf.where(tf.math.is_inf(high), np.float64(0), (columns - low) / (high - low))
        return tf.transpose(tf.cast(index, tf.float64) + fraction)


@final
class NumbersFitter(Fitter):
    def __init__(self, names: list[str], time_zones: _Zones, label_is_number: bool) -> None:
        self._names, self._time_zones, self._label_is_number = names, time_zones, label_is_number
        self._matrix = GraphFunction(
            _specs(names, [*time_zones]), functools.partial(_matrix, names, time_zones)
        )
        width = len(names) + len(dates.PARTS) * len(time_zones)
        self._sample = Sample(width)
        self._missing = np.zeros(width, bool)
        self._rows = 0

    def update(self, batch: pa.RecordBatch) -> None:
        values = self._matrix(batch)
        self._sample.add(values)
        self._missing |= np.isnan(values).any(axis=0)
        self._rows += len(values)

    def finish(self) -> Numbers:
        sample = self._sample.rows().T
        # Fine, strong bins find steps and spikes in many rows, and only noise in few.
        detail = self._rows**0.5
        bins = int(min(detail / 2, _MAX_BINS, _MAX_TOTAL_BINS / len(sample)))
        columns = [np.zeros(1) if np.isnan(c).all() else c[~np.isnan(c)] for c in sample]
        edges = [quantile_edges(column, max(bins, 1)) for column in columns]
        means, scales = zip(*map(mean_and_scale, columns), strict=True)
        # A class says less than a number, so it takes more rows to tell detail from noise.
        informative = self._label_is_number or self._rows >= _FEWEST_CLASS_LABELS_FOR_WAVES
        has_waves = informative and len(sample) <= _MOST_COLUMNS_FOR_WAVES
        return Numbers(
            names=self._names,
            date_names=[*self._time_zones],
            time_zones=[*self._time_zones.values()],
            means=list(means),
            scales=list(scales),
            edges=[row.tolist() for row in edges],
            median_positions=[
                float(np.interp(np.median(column), row, np.arange(len(row))))
                for column, row in zip(columns, edges, strict=True)
            ],
            sometimes_missing=np.flatnonzero(self._missing).tolist(),
            bin_weight=min(detail / 10, _MAX_BIN_WEIGHT),
            wave_weight=min(detail / 40, 1.0) * has_waves,
        )


def quantile_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Rising edges of at most `bins` bins."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    if bins == 1 or counts.max() < 0.2 * len(values):
        return np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest"))
    # A dominant value, such as zero in a column of payments, would use up the quantiles.
    dominant = distinct[counts.argmax()]
    others = np.quantile(values[values != dominant], np.linspace(0, 1, bins), method="nearest")
    return np.unique(np.append(others, dominant))


def _specs(names: list[str], date_names: list[str]) -> dict[str, tf.TypeSpec]:
    return {
        **dict.fromkeys(names, tf.TensorSpec([None], tf.float64)),
        **dict.fromkeys(date_names, tf.TensorSpec([None], tf.string)),
    }


def _matrix(names: list[str], time_zones: _Zones, raw: Features) -> tf.Tensor:
    blocks = [tf.stack([raw[name] for name in names], axis=1)] if names else []
    blocks += [dates.parts(raw[name], zone) for name, zone in time_zones.items()]
    return tf.concat(blocks, axis=1)

"""Numbers, each given to a model standardised, in quantile bins, and as Fourier features."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns.base import Column, kind_of
from estkit.columns.encoder import Encoder, Fitter, ModelInputs, NamedInputs, pick, repeated_columns
from estkit.columns.graph import encoder_inputs
from estkit.columns.number.spellings import LARGEST
from estkit.columns.statistics import Sample, mean_and_scale, tame_values

MAX_DEVIATIONS = 6.0
_MAX_TOTAL_BINS = 1024
_MAX_BINS = 128
_MAX_BIN_WEIGHT = 6.0
_OCTAVES = 8
_TAIL_DEVIATIONS, _LEAST_MARGIN = 2, 0.1
_FEWEST_BINS_FOR_FOURIER = 8
_MOST_COLUMNS_FOR_FOURIER = 64
_FEWEST_CLASS_LABELS_FOR_FOURIER = 10_000


@dataclasses.dataclass(frozen=True)
class NumberEncoder(Encoder):
    """All of a table's numbers at once, so that the graph does not grow with their count.

    Attributes:
        parts: How many numbers each column gives; those with one come first. The lists of
            statistics have an entry for each such number.
        bin_weight: The size of the piecewise-linear bins, beside the standardised value.
        fourier_weight: That of the sines and cosines of a value's rank, which show finer detail.
        first_bins: After a warm start, the position and the count of the bins that each number had
            when its weights were first made. Its rank is taken among those.
    """

    type = "numbers"
    keeps = "quantiles"

    parts: dict[str, int]
    means: list[float]
    scales: list[float]
    edges: list[list[float]]
    median_positions: list[float]
    sometimes_missing: list[int]
    bin_weight: float
    fourier_weight: float
    first_bins: list[tuple[int, int]] | None = None

    def specs(self) -> dict[str, tf.TypeSpec]:
        shapes = {name: [None, n] if n > 1 else [None] for name, n in self.parts.items()}
        return {name: tf.TensorSpec(shape, tf.float64) for name, shape in shapes.items()}

    def encode(self, inputs: Features) -> Features:
        singles = [inputs[name] for name, count in self.parts.items() if count == 1]
        blocks = [inputs[name] for name, count in self.parts.items() if count > 1]
        values = tf.concat([tf.stack(singles, 1), *blocks] if singles else blocks, axis=1)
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
        if len(detailed := self._detailed()):
            first, count = np.array(self._first_bins())[detailed].T
            ranks = tf.gather(encoded["positions"], detailed, axis=1)
            if self.first_bins:
                ranks = tf.minimum(tf.maximum(ranks - first, 0), count)
            ranks /= count
            angles = ranks[:, :, None] * (np.pi * 2.0 ** np.arange(_OCTAVES))
            angles = tf.reshape(angles, [-1, len(detailed) * _OCTAVES])
            fourier = tf.concat([tf.cos(angles), tf.sin(angles)], 1)
            # Stored weights depend on the key, as inputs are joined in the order of their keys.
            inputs.add_numbers("waves", fourier * (self.fourier_weight / _OCTAVES**0.5))

    def near_ranges(self) -> dict[str, list[tuple[float, float]]]:
        return {
            name: [near_range(self.edges[index], self.means[index], self.scales[index])]
            for name, index in self.first_parts().items()
        }

    def example(self, random: np.random.Generator) -> dict[str, object]:
        """Values on and between the bins' edges, and values beyond them."""
        row = {}
        for name, index in self.first_parts().items():
            edges, margin = np.array(self.edges[index]), 10 * self.scales[index]
            inside = np.concatenate([edges, (edges[1:] + edges[:-1]) / 2])
            beyond = np.clip([edges[0] - margin, edges[-1] + margin], -LARGEST, LARGEST)
            row[name] = pick(random, inside.tolist(), beyond.tolist())
        return row

    def grown(self, fitter: Fitter) -> NumberEncoder:
        """Where values have left the old range, there are new bins. Standard scores stay."""
        assert isinstance(fitter, NumberFitter)
        fitted = fitter.finish()
        old, new = self._numbers(), fitted._numbers()
        # Those with one part come first, and old ones keep their order.
        parts = dict(sorted((self.parts | fitted.parts).items(), key=lambda each: each[1] > 1))
        numbers = [
            old[key].widened(new[key]) if key in old else new[key] for key in number_keys(parts)
        ]
        return dataclasses.replace(
            self,
            parts=parts,
            means=[each.mean for each in numbers],
            scales=[each.scale for each in numbers],
            edges=[each.edges for each in numbers],
            median_positions=[each.median_position for each in numbers],
            sometimes_missing=[i for i, each in enumerate(numbers) if each.is_sometimes_missing],
            first_bins=[each.first_bins for each in numbers],
        )

    def named_inputs(self) -> dict[str, NamedInputs]:
        keys = number_keys(self.parts)
        flags = [(*keys[index], "missing") for index in self.sometimes_missing]
        bins: NamedInputs = {
            (*key, edge): self.bin_weight / (len(edges) - 1) ** 0.5
            for key, edges in zip(keys, self.edges, strict=True)
            if len(edges) > 2
            for edge in edges[:-1]
        }
        waves = itertools.product(
            ("cos", "sin"), [keys[i] for i in self._detailed()], range(_OCTAVES)
        )
        return {
            "numbers": dict.fromkeys([*keys, *flags], 1.0),
            "bins": bins,
            "waves": dict.fromkeys(waves, 1.0),
        }

    def _numbers(self) -> dict[tuple[str, int], _Number]:
        missing = np.isin(range(len(self.means)), self.sometimes_missing).tolist()
        fields = self.means, self.scales, self.edges, self.median_positions, missing
        numbers = map(_Number, *fields, self._first_bins())
        return dict(zip(number_keys(self.parts), numbers, strict=True))

    def _first_bins(self) -> list[tuple[int, int]]:
        return self.first_bins or [(0, len(edges) - 1) for edges in self.edges]

    def _detailed(self) -> np.ndarray:
        """The numbers that have Fourier features."""
        counts = np.array(self._first_bins())[:, 1]
        return np.flatnonzero((counts >= _FEWEST_BINS_FOR_FOURIER) & (self.fourier_weight > 0))

    def first_parts(self) -> dict[str, int]:
        """Where each column starts in the statistics. A date starts with the day itself."""
        return dict(zip(self.parts, np.cumsum([0, *self.parts.values()]).tolist(), strict=False))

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


def number_keys(parts: dict[str, int]) -> list[tuple[str, int]]:
    """The column and the part of each number."""
    return [(name, part) for name, count in parts.items() for part in range(count)]


class _Number(NamedTuple):
    """One number's entry in each of the encoder's lists."""

    mean: float
    scale: float
    edges: list[float]
    median_position: float
    is_sometimes_missing: bool
    first_bins: tuple[int, int]

    def widened(self, new: _Number) -> _Number:
        """With the `new` edges past either end, unless they hold only a tail's next few values."""
        low, high = near_range(self.edges, self.mean, self.scale)
        below = [edge for edge in new.edges if edge < self.edges[0]]
        above = [edge for edge in new.edges if edge > self.edges[-1]]
        below *= len(below) > 1 or new.edges[0] < low
        above *= len(above) > 1 or new.edges[-1] > high
        return self._replace(
            edges=[*below, *self.edges, *above],
            median_position=self.median_position + len(below),
            is_sometimes_missing=self.is_sometimes_missing or new.is_sometimes_missing,
            first_bins=(self.first_bins[0] + len(below), self.first_bins[1]),
        )


class NumberFitter(Fitter):
    def __init__(self, columns: Sequence[Column], label_is_number: bool) -> None:
        ordered = sorted(columns, key=lambda column: kind_of(column).parts > 1)
        self._parts = {column.name: kind_of(column).parts for column in ordered}
        self._inputs, self._label_is_number = encoder_inputs(ordered), label_is_number
        width = sum(self._parts.values())
        self._sample = Sample(width)
        self._missing = np.zeros(width, bool)
        self._rows = 0

    def update(self, batch: pa.RecordBatch) -> None:
        inputs = self._inputs(batch)
        values = np.column_stack([inputs[name] for name in self._parts])
        self._sample.add(values)
        self._missing |= np.isnan(values).any(axis=0)
        self._rows += len(values)

    def finish(self) -> NumberEncoder:
        sample = self._sample.rows().T
        # Fine, strong bins find steps and spikes in many rows, and only noise in few.
        detail = self._rows**0.5
        bins = int(min(detail / 2, _MAX_BINS, _MAX_TOTAL_BINS / len(sample)))
        columns = [np.zeros(1) if np.isnan(c).all() else tame_values(c) for c in sample]
        edges = [quantile_edges(column, max(bins, 1)) for column in columns]
        means, scales = zip(*map(mean_and_scale, sample), strict=True)
        # A class says less than a number, so it takes more rows to tell detail from noise.
        informative = self._label_is_number or self._rows >= _FEWEST_CLASS_LABELS_FOR_FOURIER
        has_fourier = informative and len(sample) <= _MOST_COLUMNS_FOR_FOURIER
        return NumberEncoder(
            parts=self._parts,
            means=list(means),
            scales=list(scales),
            edges=[row.tolist() for row in edges],
            median_positions=[
                float(np.interp(np.median(column), row, np.arange(len(row))))
                for column, row in zip(columns, edges, strict=True)
            ],
            sometimes_missing=np.flatnonzero(self._missing).tolist(),
            bin_weight=min(detail / 10, _MAX_BIN_WEIGHT),
            fourier_weight=min(detail / 40, 1.0) * has_fourier,
        )


def near_range(edges: Sequence[float], mean: float, scale: float) -> tuple[float, float]:
    """The training range, with a margin that more rows of the same kind would keep within.

    The margin is the width of the outermost bin. It is three times that where the values thin out
    in a tail, as evenly spread ones such as dates or a counter do not.
    """
    ends, widths = np.take(edges, [0, -1]), np.diff(edges)[[0, -1]] if len(edges) > 1 else 0
    is_tail = abs(ends - mean) > _TAIL_DEVIATIONS * scale
    margins = np.maximum(np.where(is_tail, 3, 1) * widths, _LEAST_MARGIN * np.ptp(ends))
    return float(ends[0] - margins[0]), float(ends[1] + margins[1])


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

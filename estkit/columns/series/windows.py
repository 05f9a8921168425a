"""The changing columns of a series to forecast, encoded together, and its latest window."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from estkit.base import Features
from estkit.columns import graph, lists
from estkit.columns.base import Column, Kind
from estkit.columns.encoder import UNUSUAL_SHARE, Encoder, Fitter, ModelInputs, pick
from estkit.columns.series import times as dates
from estkit.columns.series.encoder import with_gaps
from estkit.columns.series.steps import DAY, WEEK, YEAR, Forecast, scale_of
from estkit.columns.statistics import Sample, Tally, mean_and_scale
from estkit.formats import cells
from estkit.runtime import padding
from estkit.runtime.checks import checked

# The keys of the encoded lists, all of float64. A window has each other column under its key too.
TIMES, VALUES = "series_times", "series_values"
FUTURE_TIMES = "future_times"

_MOST_CATEGORIES = 20
_HARMONICS = np.arange(1, 4, dtype=np.float32)
_NAN = np.float64(np.nan)


@dataclasses.dataclass(frozen=True)
class Channel:
    """A column that changes, other than the label and the time.

    Attributes:
        categories: The commonest, if it holds categories. Each is a flag.
        may_lack: Whether it is known, and yet had gaps in training. They stand for its mean.
    """

    key: str
    mean: float = 0.0
    scale: float = 1.0
    categories: list[str] | None = None
    may_lack: bool = False

    def encoded(self, values: tf.Tensor) -> tf.Tensor:
        if self.categories is not None:
            values = graph.replace(values, {"": lists.GAP})
            return tf.cast(graph.positions_in_any_case(values, self.categories), tf.float64)
        scaled = (with_gaps(values) - self.mean) / self.scale
        return tf.where(tf.math.is_nan(scaled), np.float64(0), scaled) if self.may_lack else scaled

    def expanded(self, window: tf.Tensor) -> tf.Tensor:
        window = tf.cast(window, tf.float32)[..., None]
        if self.categories is None:
            return window
        flags = tf.equal(window, np.arange(len(self.categories), dtype=np.float32))
        return tf.cast(flags, tf.float32) + 0 * window  # NaN stays.


@dataclasses.dataclass(frozen=True)
class WindowEncoder(Encoder):
    """Gives the features of `forecast_model_fn`.

    `encode` keeps whole series. Training cuts its own windows from those, with `history`, `origin`,
    `floor` and each channel's key. From a request, `expand` cuts the one up to the last value.

    Attributes:
        cycles: The lengths, in minutes, of the calendar's cycles that training saw repeat.
        steps: How many values the label had in training.
    """

    type = "windows"
    keeps = "repeated categories"

    forecast: Forecast
    time_zone: str | None
    channels: dict[str, Channel]
    cycles: list[int]
    steps: int

    @property
    def kept_columns(self) -> list[str]:
        return [name for name, each in self.channels.items() if each.categories]

    @property
    def _has_dates(self) -> bool:
        return self.forecast.step.unit != "number"

    def specs(self) -> dict[str, tf.TypeSpec]:
        are_texts = {name: each.categories is not None for name, each in self.channels.items()}
        are_texts |= {self.forecast.label: False, self.forecast.time: self._has_dates}
        return {
            n: graph.sequence_spec(tf.string if t else tf.float64) for n, t in are_texts.items()
        }

    def encode(self, values: Features) -> Features:
        found = self._encoded({name: values[name].values for name in self.specs()})
        return {key: values[name].with_values(each) for key, (name, each) in found.items()}

    def encode_onnx(self, values: Mapping[str, tf.Tensor]) -> Features:
        def is_real(padded: tf.Tensor) -> tf.Tensor:
            return tf.sequence_mask(padding.row_lengths(padded), tf.shape(padded)[1])

        found = self._encoded(values).items()
        return {key: tf.where(is_real(values[name]), each, _NAN) for key, (name, each) in found}

    def expand(self, encoded: Features, inputs: ModelInputs, seed: tf.Tensor | None) -> None:
        window = self._latest(encoded) if TIMES in encoded else encoded
        kept = "history", "floor", "naive_error", FUTURE_TIMES
        inputs.features |= {key: window[key] for key in kept if key in window}
        for group in ("past", "known"):
            channels = (
                each.expanded(window[each.key])
                for name, each in self.channels.items()
                if (name in self.forecast.known) == (group == "known")
            )
            if found := list(channels):
                inputs.features[group] = tf.concat(found, 2)
        if self.cycles:
            clock = dates.on_the_clock(window["origin"], self.forecast.step, self.time_zone)
            turns = [tf.cast(clock % cycle, tf.float32)[:, None] / cycle for cycle in self.cycles]
            angles = tf.concat([2 * np.pi * each * _HARMONICS for each in turns], 1)
            inputs.add_numbers("calendar", tf.concat([tf.sin(angles), tf.cos(angles)], 1))

    def example(self, random: np.random.Generator) -> dict[str, object]:
        forecast, length = (
            self.forecast,
            int(random.integers(1, min(self.forecast.window, 300) + 9)),
        )
        origin = forecast.step.first_of(random.integers(20_000) * DAY)
        places = np.flatnonzero(np.append(random.random(length) > UNUSUAL_SHARE, True))
        ahead = np.append(places, length + 1 + np.arange(forecast.horizon))
        times = forecast.step.after(origin, ahead)
        if self._has_dates:
            zone = "Z" * (forecast.step.unit == "minute")
            times = np.char.add(times.astype("datetime64[m]").astype(str), zone)
        row = {forecast.time: times.tolist(), forecast.label: random.normal(2, 1, len(places))}
        for name, each in self.channels.items():
            row[name] = random.normal(each.mean, each.scale, len(ahead))
            if each.categories is not None:
                row[name] = [pick(random, each.categories, ["never seen", None]) for _ in ahead]
        return {name: list(values) for name, values in row.items()}

    def _encoded(self, values: Mapping[str, tf.Tensor]) -> dict[str, tuple[str, tf.Tensor]]:
        """By key, each column's name and its steps."""
        label, time = self.forecast.label, self.forecast.time
        times = scale_of(self.forecast.step, values[time]) if self._has_dates else values[time]
        found = {TIMES: (time, with_gaps(times)), VALUES: (label, with_gaps(values[label]))}
        return found | {e.key: (name, e.encoded(values[name])) for name, e in self.channels.items()}

    def _latest(self, encoded: Features) -> dict[str, tf.Tensor]:
        """Lists go with the times, item by item. Items after the last time are the next steps."""
        forecast, keys = self.forecast, [TIMES, VALUES, *(e.key for e in self.channels.values())]
        step, window, label, time = forecast.step, forecast.window, forecast.label, forecast.time
        # The first place holds NaN, for the steps that a series lacks.
        width = 1 + functools.reduce(tf.maximum, (tf.shape(encoded[key])[1] for key in keys))
        padded = {key: _padded(encoded[key], width) for key in keys}
        times, values, places = padded[TIMES], padded[VALUES], tf.range(width)
        has_value, has_time = ~tf.math.is_nan(values), ~tf.math.is_nan(times)
        beyond = tf.cast(places - padding.row_lengths(times)[:, None] + 1, tf.int64)

        origin = tf.reduce_max(tf.where(has_value, times, np.float64(-np.inf)), 1, keepdims=True)
        is_timed = has_time | ~(has_value | ((beyond < 1) & (places > 0)))
        origin = _checked(origin, is_timed, f"A value has no {time!r}. Give each its time.")
        origin = _checked(origin, origin > -np.inf, f"A series has no value of {label!r}.")
        times = tf.where(has_time, times, origin)
        origin, whole = tf.cast(origin, tf.int64), tf.cast(times, tf.int64)
        fits = step.fits(origin, whole) & tf.equal(times, tf.floor(times))
        ahead = step.between(origin, whole)
        ahead = _checked(ahead, fits, f"A value of {time!r} is off the step, which is {step}.")
        ahead = tf.where(beyond > 0, tf.reduce_max(ahead, 1, keepdims=True) + beyond, ahead)

        size, slots = window + forecast.horizon, ahead + (window - 1)
        is_read = (slots >= 0) & (slots < size) & (places > 0)
        counts, sources = _scattered(slots, tf.cast(is_read, tf.int32), places, size)
        sources = _checked(sources, counts < 2, f"A series has one {time!r} twice. Remove one.")

        def cut(key: str, steps: int) -> tf.Tensor:
            found = tf.gather(padded[key], sources[:, :steps], axis=1, batch_dims=1)
            return tf.ensure_shape(found, [None, steps])

        lowest = tf.reduce_min(tf.where(has_value, values, np.float64(0)), 1)
        floor = tf.where(lowest < 0, np.float64(-np.inf), np.float64(0))
        found = {"history": cut(VALUES, window), "origin": origin[:, 0], "floor": floor}
        for name, channel in self.channels.items():
            steps = cut(channel.key, size if name in forecast.known else window)
            if name in forecast.known:
                problem = f"{name!r} is known, and needs a value for each step of the horizon."
                steps = _checked(steps, ~tf.math.is_nan(steps[:, window:]), problem)
            found[channel.key] = steps
        future = step.after(origin, np.arange(1, forecast.horizon + 1))
        if self._has_dates:
            future = dates.written(tf.reshape(future, [-1]), step, self.time_zone)
        return found | {FUTURE_TIMES: tf.reshape(future, [-1, forecast.horizon])}


class WindowFitter(Fitter):
    def __init__(self, forecast: Forecast, columns: Sequence[Column]) -> None:
        self._forecast, self._columns = forecast, {column.name: column for column in columns}
        others = [c for c in columns if c.name not in (forecast.label, forecast.time)]
        self._seen = {c.name: Tally() if c.kind is Kind.TOKENS else Sample(1) for c in others}
        self._steps = self._longest = 0

    def update(self, batch: pa.RecordBatch) -> None:
        lengths = cells.lengths(batch[self._forecast.label])
        self._steps += int(lengths.sum())
        self._longest = max(self._longest, int(lengths.max()))
        for name, seen in self._seen.items():
            values = batch[name].flatten()
            if isinstance(seen, Tally):
                seen.add(cells.tally(values).items())
            else:
                seen.add(values.to_numpy()[:, None])

    def finish(self) -> WindowEncoder:
        channels, forecast = {}, self._forecast
        for index, (name, seen) in enumerate(self._seen.items()):
            key, may_lack = (
                f"series_{index}",
                name in forecast.known and self._columns[name].missing,
            )
            if isinstance(seen, Tally):
                channels[name] = Channel(
                    key, categories=seen.vocabulary(_MOST_CATEGORIES) or [lists.GAP]
                )
            else:
                channels[name] = Channel(key, *mean_and_scale(seen.rows()), may_lack=bool(may_lack))
        # A cycle that has not repeated would only tell the model which window it is looking at.
        step = forecast.step.minutes
        cycles = [
            each for each in (DAY, WEEK, YEAR) if 1.9 * step < each < self._longest * step / 3
        ]
        zone = self._columns[forecast.time].time_zone
        return WindowEncoder(forecast, zone, channels, cycles, self._steps)


def _padded(steps: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    padded = tf.pad(steps, [[0, 0], [1, width - 1 - tf.shape(steps)[1]]], constant_values=_NAN)
    return tf.ensure_shape(padded, [None, None])


def _checked(values: tf.Tensor, is_sound: tf.Tensor, problem: str) -> tf.Tensor:
    return checked(values, tf.reduce_all(is_sound, [0, 1]), problem)


def _scattered(
    slots: tf.Tensor, mask: tf.Tensor, places: tf.Tensor, size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each of a row's `size` slots, how many items fall in it, and the sum of their places."""
    rows = tf.shape(slots)[0]
    flat = tf.cast(slots, tf.int32) * mask + tf.range(rows)[:, None] * size
    counts, sums = (
        tf.scatter_nd(tf.reshape(flat, [-1, 1]), tf.reshape(each, [-1]), [rows * size])
        for each in (mask, mask * places)
    )
    return tf.reshape(counts, [-1, size]), tf.reshape(sums, [-1, size])

"""Windows of series, cut from a spool of whole series each time that they are read."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.columns.graph import Arrays, Ragged, row_splits
from estkit.columns.series.steps import Forecast
from estkit.columns.series.windows import TIMES, VALUES, WindowEncoder
from estkit.pipeline.feed.batches import LABEL_KEY
from estkit.pipeline.feed.spool import Examples, Spool, Use

_SHARD_VALUES, _CACHED_SHARDS = 1 << 20, 4
# Of the windows that lack much of their history, one in so many is trained on.
_THINNING = 5
_ENOUGH_WINDOWS, _ENOUGH_VALUES = 8, 100


class _Grid(NamedTuple):
    """Series end to end, with NaN in their gaps and between them; and some windows of those.

    Attributes:
        columns: The label's values, and each channel's.
        ends: For each window, the place of its origin in `columns`.
        windows: What else each window has.
    """

    columns: dict[str, np.ndarray]
    ends: np.ndarray
    windows: Arrays


class Windows(Examples):
    """Each shard has every n-th window of one shard of the series, so a batch mixes them all."""

    def __init__(self, series: Spool, encoder: WindowEncoder, use: Use) -> None:
        self._series, self._forecast, self._use = series, encoder.forecast, use
        self._grid = functools.lru_cache(maxsize=_CACHED_SHARDS)(self._laid_out)
        window, horizon = self._forecast.window, self._forecast.horizon
        self._sizes = {VALUES: window + horizon} | {
            each.key: window + horizon * (name in self._forecast.known)
            for name, each in encoder.channels.items()
        }
        shapes = {"history": [window], LABEL_KEY: [horizon], "floor": [], "naive_error": []}
        shapes |= {key: [size] for key, size in self._sizes.items() if key != VALUES}
        self._constant = [
            key for key in series.specs if key not in (*self._sizes, TIMES, LABEL_KEY)
        ]
        self.specs = {key: series.specs[key] for key in self._constant}
        self.specs |= {
            key: tf.TensorSpec([None, *each], tf.float64) for key, each in shapes.items()
        }
        self.specs["origin"] = tf.TensorSpec([None], tf.int64)
        self.aligned_keys = []

        self._shards: list[tuple[int, slice]] = []
        sizes = []
        for shard in np.flatnonzero(series.shard_rows).tolist():
            count = len(self._grid(shard)[0].ends)
            parts = min(math.ceil(count * sum(self._sizes.values()) / _SHARD_VALUES), count)
            self._shards += [(shard, slice(part, None, parts)) for part in range(parts)]
            sizes += [len(range(part, count, parts)) for part in range(parts)]
        self.shard_rows = np.array(sizes, np.int64)

    def read(self, shard: int) -> Arrays:
        source, chosen = self._shards[shard]
        (grid, arrays), window = self._grid(source), self._forecast.window
        found = {key: each[chosen] for key, each in grid.windows.items()}
        rows, starts = found.pop("row"), grid.ends[chosen] - window + 1
        for key, size in self._sizes.items():
            found[key] = np.lib.stride_tricks.sliding_window_view(grid.columns[key], size)[starts]
        found["history"], found[LABEL_KEY] = np.split(found.pop(VALUES), [window], 1)
        return found | {key: _rows(arrays[key], rows) for key in self._constant}

    def _laid_out(self, shard: int) -> tuple[_Grid, Arrays]:
        arrays, forecast = self._series.read(shard), self._forecast
        splits, margin = arrays[TIMES].row_splits, forecast.window + forecast.horizon
        grids, start = [], 0
        for row, own in enumerate(map(slice, splits[:-1], splits[1:])):
            columns = {key: arrays[key].values[own] for key in self._sizes}
            times = arrays[TIMES].values[own].astype(np.int64)
            grid = cut(times, columns, forecast, self._use, self._series.rows)
            grids.append(grid._replace(ends=grid.ends + start))
            grid.windows["row"] = np.full(len(grid.ends), row)
            start += len(grid.columns[VALUES])
        columns = {key: [each.columns[key] for each in grids] for key in self._sizes}
        columns = {key: np.concatenate([*each, [np.nan] * margin]) for key, each in columns.items()}
        ends = np.concatenate([each.ends for each in grids])
        order = np.random.default_rng(0).permutation(len(ends))
        windows = {
            k: np.concatenate([e.windows[k] for e in grids])[order] for k in grids[0].windows
        }
        return _Grid(columns, ends[order], windows), arrays


def held_out(length: int, series: int, horizon: int) -> int:
    """How many of a series' last steps validate: a horizon, or several if there are few series."""
    wanted = math.ceil(max(_ENOUGH_WINDOWS, _ENOUGH_VALUES / horizon) / series)
    return min(max(min(wanted, length // (4 * horizon)), 1) * horizon, length // 2)


def cut(times: np.ndarray, columns: Arrays, forecast: Forecast, use: Use, series: int) -> _Grid:
    """One of so many series, with its windows. Each has some history and something to forecast."""
    window, horizon, season = forecast.window, forecast.horizon, forecast.season
    labelled = np.flatnonzero(~np.isnan(columns[VALUES])).tolist() or [0]
    # Other columns may begin before the label does, and a window reads that too.
    step, times, first = forecast.step, times[: labelled[-1] + 1], labelled[0]
    steps = step.between(times[0], times)
    # No window spans a longer gap, so it is shortened by whole seasons.
    gaps, longest = np.diff(steps, prepend=0), ((window + horizon) // season + 2) * season
    places = window + np.cumsum(np.minimum(gaps, longest + gaps % season))
    grid = {key: np.full(places[-1] + 1 + horizon, np.nan) for key in columns}
    for key, each in columns.items():
        grid[key][places] = each[: len(places)]
    values, start, last = grid[VALUES], places[first], places[-1]

    held = horizon if use == "scoring" else held_out(last - start + 1, series, horizon)
    split = last if use == "all" else last - held
    if use in ("validation", "scoring"):
        ends = np.arange(split, last, horizon) if split >= start else places[:0]
    else:
        values[split + 1 :] = np.nan
        ends = np.arange(start, split)
        is_full = ends - start + 1 >= min(window, (split - start) / 2)
        ends = ends[is_full | ((ends + len(times)) % _THINNING == 0)]
    counts = np.cumsum(~np.isnan(values))
    ends = ends[(counts[ends] > counts[ends - window]) & (counts[ends + horizon] > counts[ends])]

    changes = abs(values[season : max(split + 1, 0)] - values[: max(split + 1 - season, 0)])
    changes = changes[~np.isnan(changes)]
    nearest = np.searchsorted(places, ends)  # An origin may lie in a gap, before this row.
    return _Grid(
        grid,
        ends,
        {
            "origin": step.after(times[0], steps[nearest] + ends - places[nearest]),
            "floor": np.where(np.cumsum(values < 0)[ends] > 0, -np.inf, 0),
            "naive_error": np.full(len(ends), changes.mean() if len(changes) else 0.0),
        },
    )


def _rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array[rows]
    starts, lengths = array.row_splits[rows], np.diff(array.row_splits)[rows]
    splits = row_splits(lengths)
    items = np.arange(splits[-1]) + np.repeat(starts - splits[:-1], lengths)
    return Ragged(array.values[items], splits)

"""Summaries of a stream that stay within a fixed amount of memory."""

from __future__ import annotations

import collections
from collections.abc import Iterable

import numpy as np

# A value that one example has may be someone's name, and teaches nothing but that example's label.
_FEWEST_EXAMPLES = 2
_MAX_SAMPLED_ROWS = 100_000
_MAX_SAMPLED_VALUES = 5_000_000
_MAX_TALLIED = 1_000_000
_MOST_FLOAT32_SPREADS = 100
_FEWEST_TAME, _MOST_WILD_SHARE, _NARROWEST_GAP = 10, 0.02, 20
# A gap three times as wide as the next 20 values span comes once in 500 power-law samples.
_TAIL, _TAILS_IN_GAP = 20, 3


class Sample:
    """A uniform sample of rows: each draws a random key, and the lowest keys stay."""

    def __init__(self, width: int) -> None:
        self._size = min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES // width)
        self._random = np.random.default_rng(0)
        self._keys = np.empty(0)
        self._rows = np.empty((0, width))
        self._cutoff = 1.0

    def add(self, rows: np.ndarray) -> None:
        keys = self._random.random(len(rows))
        candidates = keys < self._cutoff
        self._keys = np.concatenate([self._keys, keys[candidates]])
        self._rows = np.concatenate([self._rows, rows[candidates]])
        if len(self._keys) > 1.25 * self._size:
            self._trim()

    def rows(self) -> np.ndarray:
        self._trim()
        return self._rows

    def _trim(self) -> None:
        if len(self._keys) > self._size:
            self._cutoff = np.partition(self._keys, self._size)[self._size]
            kept = self._keys < self._cutoff
            self._keys, self._rows = self._keys[kept], self._rows[kept]


class Tally:
    """Counts the examples that hold each string. Of too many strings, it forgets the rarer half."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._total = 0

    def add(self, counted: Iterable[tuple[str, int]]) -> None:
        for value, count in counted:
            self.counts[value] += count
            self._total += count
        if len(self.counts) > _MAX_TALLIED:
            self.counts = collections.Counter(dict(self.counts.most_common(_MAX_TALLIED // 2)))

    def vocabulary(self, max_size: int, min_count: int = _FEWEST_EXAMPLES) -> list[str]:
        """The commonest values, with ties broken by spelling so that row order does not matter."""
        ranked = sorted((-n, value) for value, n in self.counts.items() if n >= min_count)
        return [value for _, value in ranked[:max_size]]

    def unseen_share(self, vocabulary: Iterable[str]) -> float:
        """How often a new value that is not missing would be outside it, by Good and Turing."""
        repeated = sum(count for value in vocabulary if value and (count := self.counts[value]) > 1)
        return 1 - repeated / max(self._total - self.counts[""], 1)


def needs_float64(mean: float, scale: float) -> bool:
    """Whether float32 would round such values by more than millionths of their spread."""
    return abs(mean) > _MOST_FLOAT32_SPREADS * scale


def mean_and_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation, without NaN and wild values. The scale is never zero."""
    if not len(tame := tame_values(values)):
        return 0.0, 1.0
    return float(tame.mean()), float(tame.std()) if np.ptp(tame) else 1.0


def tame_values(values: np.ndarray) -> np.ndarray:
    """Those that are neither NaN nor wild."""
    low, high = tame_range(values)
    return values[(low <= values) & (values <= high)]


def tame_range(values: np.ndarray) -> tuple[float, float]:
    """The limits beyond which a value is wild, such as 999999 among prices. NaN is skipped.

    Wild values are few, and a gap parts them from all the others: they lie many times as far from
    the median. The more the others thin out, the wider that gap must be, so that the end of a long
    tail is not wild. Values on the median, such as the zeros of a sparse column, do not count.
    """
    present = values[~np.isnan(values)]
    median = float(np.median(present)) if len(present) else 0.0
    distances = np.sort(np.log(abs(present[present != median] - median)))[::-1]
    if len(distances) < _FEWEST_TAME:
        return -np.inf, np.inf
    # For each possible number of wild values: the farthest tame one, and the limit that it sets.
    counts = np.arange(int(np.ceil(len(distances) * _MOST_WILD_SHARE)) + 1)
    tails = distances[counts] - distances[np.minimum(counts + _TAIL, len(distances) // 2)]
    limits = distances[counts] + np.maximum(np.log(_NARROWEST_GAP), _TAILS_IN_GAP * tails)
    wild = counts[1:][distances[counts[:-1]] > limits[1:]].max(initial=0)
    with np.errstate(over="ignore"):
        reach = float(np.exp(limits[wild]))
    return median - reach, median + reach

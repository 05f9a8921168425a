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
    """The mean and standard deviation of the values that are not NaN; the scale is never zero."""
    present = values[~np.isnan(values)]
    if not len(present):
        return 0.0, 1.0
    return float(present.mean()), float(present.std()) if np.ptp(present) else 1.0

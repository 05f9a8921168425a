"""Finds the time zone in which a column's dates were written."""

from __future__ import annotations

import collections
import contextlib
import zoneinfo
from collections.abc import Iterator
from typing import final

import numpy as np
import pyarrow as pa

from estkit.columns.date import spellings as dates
from estkit.errors import UsageError, warn_once
from estkit.formats import zones

_DAY = 24 * 60
_MOST_KEPT, _MOST_COMPARED = 100_000, 400
# Of the zones that fit, these make the most familiar names.
_POPULOUS = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney"),
)


@final
class ZoneCounts:
    """How many dates had each offset on each day, and the zones that they name."""

    def __init__(self) -> None:
        self._counts: collections.Counter[tuple[int, int]] = collections.Counter()
        self._named: dict[str, None] = {}

    def add(self, text: pa.Array, clock_times: np.ndarray) -> None:
        """`clock_times` are what `dates.parse` makes of the text."""
        ending = dates.endings(text)
        known = ~np.isnan(ending.offsets) & ~np.isnat(clock_times)
        if known.any() and len(self._counts) < _MOST_KEPT:
            offsets = ending.offsets[known].astype(np.int64)
            days = (clock_times[known].astype("M8[m]").astype(np.int64) - offsets) // _DAY
            self._counts.update(zip(days.tolist(), offsets.tolist(), strict=True))
            self._named |= dict.fromkeys(filter(None, ending.regions.unique().to_pylist()[:10]))

    def zone(self, column: str) -> str | None:
        """The first candidate zone that fits the most offsets, or None if no date has one."""
        if not self._counts:
            return None
        pairs = sorted(self._counts)
        compared = {pair: self._counts[pair] for pair in pairs[:: len(pairs) // _MOST_COMPARED + 1]}
        best, fewest = "", sum(compared.values()) + 1
        for name in self._candidates():
            with contextlib.suppress(UsageError):  # The data may name a zone that there is not.
                if (misses := _misses(name, compared)) < fewest:
                    best, fewest = name, misses
            if not fewest:
                return best
        warn_once(
            f"Column {column!r} has dates from several time zones. Their hours and weekdays are "
            f'read in {best}; for another, set its "time_zone" in a --schema file.'
        )
        return best

    def _candidates(self) -> Iterator[str]:
        offsets: collections.Counter[int] = collections.Counter()
        for (_, offset), count in sorted(self._counts.items()):
            offsets[offset] += count
        yield from (*sorted(self._named), zones.name_of(offsets.most_common(1)[0][0]), *_POPULOUS)
        yield from sorted(name for name in zoneinfo.available_timezones() if "/" in name)


def _misses(name: str, counts: dict[tuple[int, int], int]) -> int:
    """How many dates have an offset that the zone had at neither end of their day."""
    zone = zones.find(name)
    return sum(
        count
        for (day, offset), count in counts.items()
        if all(zones.offset_at(zone, each * _DAY) != offset for each in (day, day + 1))
    )

"""Counts a column's dates, and decides their order, their century and their time zone."""

from __future__ import annotations

import collections
import contextlib
import datetime
import zoneinfo
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.columns.base import Column, Kind
from estkit.columns.date import spellings as dates
from estkit.errors import UsageError, warn_once
from estkit.formats import cells, names, zones
from estkit.formats.options import CHOICES

_PATIENCE = 200  # Values to see before giving up, if most are no dates.
_ORDER_NOTES = {"dmy": "day first", "mdy": "month first", "ymd": "year first", None: ""}

_BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
_YEARS_AHEAD = 10  # Due dates and the like.

_DAY = 24 * 60
_MOST_KEPT, _MOST_COMPARED = 100_000, 400
# Of the zones that fit, these make the most familiar names.
_POPULOUS = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney"),
)


class DateCounts:
    """How many values are dates, and in which orders."""

    def __init__(self) -> None:
        self.count = self.others = self._ambiguous = 0
        self._valid: collections.Counter[str] = collections.Counter()
        self._years, self._zones = _ShortYears(), ZoneCounts()
        self.stray: str | None = None

    def add(self, text: pa.Array, order: cells.Choose) -> None:
        if self.others > max(_PATIENCE, self.count):
            self.others += len(text) - text.null_count
            return
        if dates.parse_iso(text) is not None:
            self.count += len(text) - text.null_count
            self._valid.update(dict.fromkeys(CHOICES["date_order"], len(text) - text.null_count))
            return
        text = dates.present(strings.narrow(text)).drop_null()
        valid = np.zeros(len(text), bool)
        if cells.matches(text, dates.HINT).any() and not dates.are_seasons(text):
            read = dict.fromkeys(CHOICES["date_order"], dates.parse(text, "dmy"))
            chosen = None
            if dates.needs_order(text):
                read |= {each: dates.parse(text, each) for each in ("mdy", "ymd")}
                chosen = order(text)
            fits = {each: ~np.isnat(moments) for each, moments in read.items()}
            valid = np.logical_or.reduce(list(fits.values()))
            self._valid.update({each: int(fit.sum()) for each, fit in fits.items()})
            self._ambiguous += int((fits["dmy"] & (read["dmy"] != read["mdy"])).sum())
            self._years.add(text.filter(valid & ~cells.matches(text, r"^\d{4}")))
            self._zones.add(text, read[chosen or "dmy"])
        self.count += int(valid.sum())
        self.others += int((~valid).sum())
        if self.stray is None and not valid.all():
            self.stray = text[int(valid.argmin())].as_py()[:100]

    def all_read_as(self, order: str | None) -> bool:
        return self._valid[order or "dmy"] == self.count and (bool(order) or not self._ambiguous)

    def column(self, name: str, rows: int, given: str | None, shown: str | None) -> Column:
        """`given` is the order that a flag names, and `shown` the one that the data shows."""
        order = given or self._years.order(name, shown)
        return Column(
            name,
            Kind.DATE,
            missing=rows - self.count,
            note=_ORDER_NOTES[order],
            date_order=order,
            first_year=self._years.first_year(name, order),
            time_zone=self._zones.zone(name),
        )


class _ShortYears:
    """The years of a column's dates that have two digits for them, read last and read first."""

    def __init__(self) -> None:
        self._last: set[int] = set()
        self._first: set[int] = set()
        self._may_be_first = self._may_be_last = self._dashed = True

    def add(self, text: pa.Array) -> None:
        short = ~cells.matches(text, r"^[^:]*\d{4}|:.* \d{4}$")
        if not short.all():
            self._may_be_first &= not dates.needs_order(text.filter(~short))
        if short.any():
            text = pc.unique(text.filter(short))
            first, last = dates.parse(text, "ymd"), dates.parse(text, "dmy")
            last = np.where(np.isnat(last), dates.parse(text, "mdy"), last)
            valid = ~np.isnat(first) | ~np.isnat(last)
            self._may_be_first &= not np.isnat(first[valid]).any()
            self._may_be_last &= not np.isnat(last[valid]).any()
            self._dashed &= bool(dates.may_start_with_year(text)[valid].all())
            self._first.update(_years(first))
            self._last.update(_years(last))

    def order(self, name: str, shown: str | None) -> str | None:
        """The order that the column has `shown`, or ymd where that is likelier."""
        if not (self._may_be_first and self._first):
            return shown
        if not self._may_be_last:
            return "ymd"
        # Days run from 1 to 31, and years seldom spread as widely.
        if shown is None or _spread(self._first) >= _spread(self._last):
            return shown
        likelier = self._dashed and max(self._first) <= datetime.date.today().year + 1
        order, other = ("ymd", shown) if likelier else (shown, "ymd")
        warn_once(
            f"Column {name!r} has dates such as 24-03-17, whose year may be first or last. They "
            f"are read as {order}; if that is wrong, pass --date_order {other}."
        )
        return order

    def first_year(self, name: str, order: str | None) -> int | None:
        """The start of the century, if the usual one would put dates implausibly far ahead."""
        years, now = self._first if order == "ymd" else self._last, datetime.date.today().year
        is_birth = not _BIRTH_WORDS.isdisjoint(names.words(name))
        if max(years, default=0) <= now + (0 if is_birth else _YEARS_AHEAD):
            return None
        is_past = is_birth or not 2000 <= min(years) <= now + _YEARS_AHEAD
        first = now - 99 if is_past else dates.FIRST_YEAR
        warn_once(
            f"Column {name!r} has two-digit years, which are read as {first} to {first + 99}. "
            'If that is wrong, set its "first_year" in a --schema file.'
        )
        return first


def _years(moments: np.ndarray) -> list[int]:
    return (np.unique(moments[~np.isnat(moments)].astype("M8[Y]")).astype(int) + 1970).tolist()


def _spread(years: set[int]) -> int:
    return max(years) - min(years)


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

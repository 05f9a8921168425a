"""Time zones: their names, and their offsets from UTC in minutes."""

from __future__ import annotations

import bisect
import datetime
import functools
import re
import zoneinfo

import numpy as np

from estkit.errors import UsageError

_WEEK = 7 * 24 * 60
_FIRST, _LAST = np.array(["1900", "2100"], "datetime64[m]").astype(int).tolist()
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


def name_of(offset: int) -> str:
    """The name of a zone whose offset never changes.

    >>> name_of(-210), name_of(0)
    ('-03:30', '+00:00')
    """
    return f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"


def find(name: str) -> datetime.tzinfo:
    """The zone with a name such as Europe/Berlin, +09:00 or UTC+0900."""
    try:
        if fixed := re.fullmatch(r"Z|(?:UTC|GMT)?([+-])(\d\d):?(\d\d)", name):
            sign, hours, minutes = fixed.groups("0")
            offset = datetime.timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
            return datetime.timezone(offset)
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"{name!r} is not a time zone. Use a name such as 'Europe/Berlin', 'UTC' or '+09:00'."
        ) from None


def offset_at(zone: datetime.tzinfo, minute: int) -> int:
    """At this minute since 1970 in UTC. Outside 1900 to 2100, a zone's offset stays as it was."""
    moment = _EPOCH + datetime.timedelta(minutes=min(max(minute, _FIRST), _LAST))
    return round((moment.astimezone(zone).utcoffset() or datetime.timedelta()).total_seconds() / 60)


@functools.cache
def changes(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The minutes at which a zone's offset changes; and its offsets, before and after each."""
    offset = functools.partial(offset_at, find(name))
    minutes, offsets = [], [offset(_FIRST)]
    for start in range(_FIRST, _LAST, _WEEK):
        if offset(start + _WEEK) != offsets[-1]:
            week = range(start, start + _WEEK + 1)
            index = bisect.bisect_left(week, True, key=lambda each: offset(each) != offsets[-1])
            minutes.append(week[index])
            offsets.append(offset(week[index]))
    return np.array(minutes, np.int64), np.array(offsets, np.int64)


def offsets_of_clock_times(name: str, minutes: np.ndarray) -> np.ndarray:
    """The offset when the zone's clocks showed each time. Of a time shown twice, the first."""
    starts, offsets = changes(name)
    return offsets[np.searchsorted(starts + offsets[:-1], minutes, side="right")]

"""Decides what two-digit years mean: where they stand in a date, and in which century."""

from __future__ import annotations

import datetime
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns.date import spellings as dates
from estkit.errors import warn_once
from estkit.formats import cells, names

_BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
_YEARS_AHEAD = 10  # Due dates and the like.


@final
class ShortYears:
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

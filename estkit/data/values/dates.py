"""Dates and times, read as the clock showed them: a time zone is dropped, not applied."""

from __future__ import annotations

from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data.values import cells, strings

NO_DATE = ("NaT", "None", "-")
HINT = r"\d[-/.] ?\d\d?[-/.] ?\d|\d.*[- ]\d\d"  # Every date has this, and few numbers do.

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:[+-]\d\d:?(?:\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR_LAST = r"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/](?P<year>\d{4}|\d\d)"
_FORMS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    _YEAR_LAST,
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    rf"{_WEEKDAY}{_DAY}[- ]{_NAME}[-, ]+(?P<year>\d{{4}}|\d\d)",
    rf"{_WEEKDAY}{_NAME} {_DAY},? (?P<year>\d{{4}})",
)
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?$"


def parse(text: pa.Array, order: str) -> np.ndarray:
    """datetime64 values, with NaT for what is not a date when day and month are in `order`."""
    if cells.matches(text, _ISO).sum() == len(text) - text.null_count:
        try:
            return text.cast(pa.timestamp("s")).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass  # Some day does not exist. The general path finds which.
    dates = np.full(len(text), "NaT", "datetime64[s]")
    for form in _FORMS:
        pattern = f"(?i)^{form}{_TIME}$"
        found = cells.matches(text, pattern)
        if found.any():
            parts = pc.extract_regex(pc.ascii_lower(text.filter(found)), pattern)
            dates[found] = _assemble(parts, swap=form == _YEAR_LAST and order == "mdy")
    return dates


def _assemble(parts: pa.StructArray, swap: bool) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    year, day, hour, minute, second = map(number, ("year", "day", "hour", "minute", "second"))
    if parts.type.get_field_index("name") < 0:
        month = number("month")
    else:
        month = pc.index_in(parts.field("name"), pa.array(_MONTHS)).to_numpy() + 1
    if swap:
        day, month = month, day
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = year + short * np.where(year < 69, 2000, 1900)  # As POSIX reads two-digit years.
    am, pm = (cells.mask(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    hour = np.where((am | pm) & (hour <= 12), hour % 12 + 12 * pm, hour)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    dates = days + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    return np.where(valid, dates, np.datetime64("NaT", "s"))


@final
class Readings:
    """A column read both day first and month first, and what that shows about its order."""

    def __init__(self, text: pa.Array) -> None:
        day_first = parse(text, "dmy")
        has_order = cells.matches(text, f"^{_YEAR_LAST}").any()
        month_first = parse(text, "mdy") if has_order else day_first
        self.by_order = {"dmy": day_first, "mdy": month_first}
        dmy, mdy = ~np.isnat(day_first), ~np.isnat(month_first)
        self.valid = dmy | mdy
        self.ambiguous = dmy & mdy & (day_first != month_first)
        self.votes = {"dmy": int((dmy & ~mdy).sum()), "mdy": int((mdy & ~dmy).sum())}


AMBIGUOUS = "could have the day or the month first. Pass --date_order dmy or --date_order mdy."


@final
class DateOrder:
    """One file's order of day and month. Once it has been used it holds for the whole file."""

    def __init__(self, given: str | None) -> None:
        self.given = given
        self._used = given

    def choose(self, readings: Readings, text: pa.Array, fallback: str | None) -> str:
        if self._used is None:
            if any(readings.votes.values()):
                self._used = max(readings.votes, key=readings.votes.__getitem__)
            elif readings.ambiguous.any():
                if fallback is None:
                    cells.refuse(readings.ambiguous, text, AMBIGUOUS)
                self._used = fallback
        return self._used or "dmy"


def to_dates(values: pa.Array, order: DateOrder, fallback: str | None = None) -> pa.Array:
    """Strings of the form YYYY-MM-DDTHH:MM:SS."""
    text = strings.without(strings.to_text(values), NO_DATE)
    readings = Readings(text)
    cells.refuse(
        cells.mask(text.is_valid()) & ~readings.valid,
        text,
        "is not a date. Write it as 2024-01-31 or 2024-01-31 14:30:00, or leave it empty.",
    )
    chosen = order.choose(readings, text, fallback)
    dates = readings.by_order[chosen]
    cells.refuse(
        readings.valid & np.isnat(dates),
        text,
        f"is not a date in the order {chosen}, in which the file's other dates were read. "
        "Correct it, or pass the right --date_order.",
    )
    spelled = pa.array(dates, mask=np.isnat(dates)).cast(pa.string())
    return pc.binary_replace_slice(spelled, 10, 11, "T")

"""Dates and times, read as the clock showed them: a time zone is dropped, not applied.

The forms are RE2 patterns for lower-case text, so that an exported model can apply them too.
Their only groups are named: year, month or name, day, hour, minute, second and half.
"""

from __future__ import annotations

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data.values import cells, numbers, strings

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
FIRST_YEAR = 1969  # Two-digit years lie in the century from this one, as in POSIX.
# Missing, besides the usual markers. Databases write zeros for a date that is not set.
NO_DATE = rf"^(?:NaT|None|-|0000[-/]00[-/]00(?:[ T][0:.]+Z?)?|{numbers.SPREADSHEET_ERROR})$"
HINT = r"\d[-/.] ?\d\d?[-/.] ?\d|\d.*[-/ ]\d\d"  # Every date has this, and few numbers do.

_NAME = rf"(?P<name>{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|msk|[a-z]{1,4}t)? ?(?:[+-]\d\d?:?(?:\d\d)?)?(?: [a-z]{3,5}|\[[\w/+-]+\])?"
)
_TIME = rf"(?:(?:t|:|,? +){_CLOCK})?"
_FORMS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",
    rf"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{{4}}){_TIME}",
    rf"{_WEEKDAY}{_DAY}[-/ ]{_NAME}[-/, ]+{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME} +{_DAY},? (?P<year>\d{{4}}){_TIME}",
    rf"{_WEEKDAY}{_NAME} +{_DAY} {_CLOCK} (?P<year>\d{{4}})",
)
_SHORT_DOTTED = rf"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d){_TIME}"
_ORDERED_FORMS = {
    "dmy": (rf"(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}{_TIME}", _SHORT_DOTTED),
    "mdy": (rf"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}{_TIME}", _SHORT_DOTTED),
    "ymd": (rf"(?P<year>\d\d)[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",),
}
_NEEDS_ORDER = r"^\d\d?[-/]\d\d?[-/]\d\d|^\d\d[-/.]\d\d?[-/.]\d\d?(\D|$)"
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?$"


def forms(order: str) -> list[str]:
    """The patterns for dates in the order dmy, mdy or ymd. No text matches more than one."""
    return [f"^{form}$" for form in (*_FORMS, *_ORDERED_FORMS[order])]


def present(text: pa.Array) -> pa.Array:
    """With null for the values that stand for no date."""
    absent = cells.matches(text, NO_DATE)
    return cells.blank_out(text, absent) if absent.any() else text


def needs_order(text: pa.Array) -> bool:
    """Whether the order of day, month and year bears on any value."""
    return bool(cells.matches(text, _NEEDS_ORDER).any())


def may_start_with_year(text: pa.Array) -> np.ndarray:
    """Where two-digit years come first, dashes are the custom."""
    return cells.matches(text, r"^\d\d-\d\d-\d\d\b")


def parse_iso(text: pa.Array) -> np.ndarray | None:
    """The quick way, for a column that has only sound dates in ISO 8601."""
    if cells.matches(text, _ISO).sum() == len(text) - text.null_count:
        with contextlib.suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("s")).to_numpy(zero_copy_only=False)
    return None


def parse(text: pa.Array, order: str, first_year: int = FIRST_YEAR) -> np.ndarray:
    """datetime64 values, with NaT for what is not a date in this `order`."""
    left = len(text) - text.null_count
    text = pc.ascii_lower(text)
    dates = np.full(len(text), "NaT", "datetime64[s]")
    for form in forms(order):
        if left and (found := cells.matches(text, form)).any():
            dates[found] = _assemble(pc.extract_regex(text.filter(found), form), first_year)
            left -= found.sum()
    return dates


def _assemble(parts: pa.StructArray, first_year: int) -> np.ndarray:
    def number(name: str) -> np.ndarray:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    year, day, hour, minute, second = map(number, ("year", "day", "hour", "minute", "second"))
    if parts.type.get_field_index("name") < 0:
        month = number("month")
    else:
        month = pc.index_in(parts.field("name"), pa.array(MONTHS)).to_numpy() + 1
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(short, first_year + (year - first_year) % 100, year)
    am, pm = (cells.mask(pc.equal(parts.field("half"), half)) for half in ("am", "pm"))
    hour = np.where((am | pm) & (hour <= 12), hour % 12 + 12 * pm, hour)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    dates = days + (hour * 3600 + minute * 60 + second).astype("timedelta64[s]")
    return np.where(valid, dates, np.datetime64("NaT", "s"))


def examine(text: pa.Array) -> cells.Evidence:
    """What a column shows of the order of day and month. Nothing, unless it is mostly dates."""
    if not needs_order(text):
        return cells.Evidence()
    text = present(strings.to_text(text)).drop_null()
    day_first, month_first = parse(text, "dmy"), parse(text, "mdy")
    dmy, mdy = ~np.isnat(day_first), ~np.isnat(month_first)
    if 2 * (dmy | mdy).sum() < len(text):
        return cells.Evidence()
    if (dmy != mdy).any():
        return cells.Evidence("dmy" if dmy.sum() >= mdy.sum() else "mdy")
    return cells.Evidence(ambiguous=bool((dmy & (day_first != month_first)).any()))


def to_dates(values: pa.Array, choose: cells.Choose, first_year: int | None = None) -> pa.Array:
    """Strings of the form YYYY-MM-DDTHH:MM:SS."""
    text = strings.to_text(values)
    if (dates := parse_iso(text)) is None:
        text = present(text)
        dates = _parse_all(text, choose(text), first_year or FIRST_YEAR)
    spelled = pa.array(dates, mask=np.isnat(dates)).cast(pa.string())
    return pc.binary_replace_slice(spelled, 10, 11, "T")


def _parse_all(text: pa.Array, order: str | None, first_year: int) -> np.ndarray:
    dates = parse(text, order or "dmy", first_year)
    failed = np.isnat(dates) & cells.mask(text.is_valid())
    if failed.any() or (order is None and needs_order(text)):
        day_first, month_first = parse(text, "dmy"), parse(text, "mdy")
        dmy, mdy = ~np.isnat(day_first), ~np.isnat(month_first)
        cells.refuse(
            failed & ~dmy & ~mdy,
            text,
            "is not a date. Write it as 2024-01-31 or 2024-01-31 14:30:00, or leave it empty.",
        )
        cells.refuse(
            failed,
            text,
            f"is not a date in the order {order or 'dmy'}, in which its column is read. "
            "Correct it, or pass the right --date_order.",
        )
        cells.refuse(
            dmy & mdy & (day_first != month_first),
            text,
            "could have the day or the month first. Pass --date_order dmy, mdy or ymd.",
        )
    return dates

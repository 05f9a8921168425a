"""The regular times of a series: their step and season, and what a forecast of them is.

Times are integers: whole numbers as they are, and dates in minutes since 1970. The arithmetic is
in operators alone, so that NumPy and both exports share it.
"""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Literal, TypeAlias

import numpy as np

from estkit.errors import UsageError

Integers: TypeAlias = Any  # int64, in NumPy or in TensorFlow
Unit = Literal["number", "minute", "day", "business day", "month", "month end"]

DAY, WEEK, YEAR = 1440, 7 * 1440, 525_949
MOST_STEPS = 20_000  # of a horizon, a season or a window

_FROM_MONDAY, _FROM_MARCH_OF_YEAR_0 = 3, 719_468  # The days before 1970 began.
# Of two that fit equally, the earlier is taken.
_DATE_UNITS: tuple[Unit, ...] = ("month end", "month", "day", "business day", "minute")
_MINUTES = {"minute": 1, "day": DAY, "business day": WEEK / 5, "month": YEAR / 12}
_LARGER = {"hour": ("minute", 60), "week": ("day", 7), "quarter": ("month", 3)}
_LARGER["year"] = "month", 12
# Where more times than this share miss the commonest step, they are no slips, and it is finer.
_MOST_STRAYS, _FEWEST_ADJACENT = 0.2, 0.1


@dataclasses.dataclass(frozen=True)
class Step:
    """`count` units. Minutes are those that pass; days and months go by the zone's clock.

    >>> step = Step("month end", 1)
    >>> january = np.datetime64("2024-01-31T00:00").astype(int)
    >>> print(step.after(january, np.arange(1, 3)).astype("datetime64[m]").astype("datetime64[D]"))
    ['2024-02-29' '2024-03-31']
    """

    unit: Unit
    count: int

    def __str__(self) -> str:
        if self.unit == "number":
            return str(self.count)
        unit, count, ending = self.unit.removesuffix(" end"), self.count, self.unit == "month end"
        for name, (smaller, size) in _LARGER.items():
            if self.unit.startswith(smaller) and self.count % size == 0:
                unit, count = name, self.count // size
        return f"{count} {unit}{'s' * (count > 1)}{' (month ends)' * ending}"

    @property
    def minutes(self) -> float:
        """Its mean length; 0 for whole numbers."""
        return _MINUTES.get(self.unit.removesuffix(" end"), 0) * self.count

    def between(self, origin: Integers, times: Integers) -> Integers:
        """How many steps each time is after the origin."""
        return (self._units(times) - self._units(origin)) // self.count

    def after(self, origin: Integers, steps: Integers) -> Integers:
        """The time that is so many steps after the origin."""
        return self._start(self._units(origin) + steps * self.count) + self._offset(origin)

    def fits(self, origin: Integers, times: Integers) -> Integers:
        """Which times are a whole number of steps from the origin."""
        is_in_every_unit = self._offset(origin) < (28 * DAY if self.unit == "month" else DAY)
        return (abs(self.after(origin, self.between(origin, times)) - times) < 1) & is_in_every_unit

    def first_of(self, times: Integers) -> Integers:
        """The start of the unit in which each time lies."""
        return self._start(self._units(times))

    def _offset(self, times: Integers) -> Integers:
        return times - self.first_of(times)

    def _units(self, times: Integers) -> Integers:
        """The number of the unit in which each time lies. A weekend belongs to its Friday."""
        if self.unit in ("number", "minute"):
            return times
        days = times // DAY
        if self.unit == "business day":
            weeks, weekday = (days + _FROM_MONDAY) // 7, (days + _FROM_MONDAY) % 7
            return 5 * weeks + weekday - weekday // 5 * (weekday - 4)
        return days if self.unit == "day" else month_of(days + int(self.unit == "month end"))

    def _start(self, units: Integers) -> Integers:
        if self.unit in ("number", "minute"):
            return units
        if self.unit == "business day":
            return (units // 5 * 7 + units % 5 - _FROM_MONDAY) * DAY
        if self.unit == "day":
            return units * DAY
        return (first_day(units) - int(self.unit == "month end")) * DAY


@dataclasses.dataclass(frozen=True)
class Forecast:
    """What is forecast from a table with a row for each series and time.

    Attributes:
        label, time: The columns with the series' values and their times.
        series_by: Those that together name a row's series. With none, there is one series.
        known: Those whose future values are known, and are read.
        horizon, season, window: The steps to forecast, in a season, and in the history read.
    """

    label: str
    time: str
    series_by: tuple[str, ...]
    known: tuple[str, ...]
    step: Step
    horizon: int
    season: int
    window: int

    def __post_init__(self) -> None:
        sizes = {key: getattr(self, key) for key in ("horizon", "season", "window")}
        for key, size in sizes.items():
            if not 1 <= size <= MOST_STEPS:
                raise UsageError(f"--{key} must be 1 to {MOST_STEPS:,} steps, not {size:,}.")
        if self.step.count < 1:
            raise UsageError(f"--step must be 1 or more, not {self.step.count}.")

    def __str__(self) -> str:
        return (
            f"The step is {self.step} (--step). In steps, the season is {self.season:,} "
            f"(--season), the horizon {self.horizon:,}, and the history read "
            f"{self.window:,} (--window)."
        )


def first_day(months: Integers) -> Integers:
    """In days since 1970, of months that are counted from January of the year 0."""
    years, month = (months - 2) // 12, (months - 2) % 12  # From March, so that a leap day is last.
    leap_days = years // 4 - years // 100 + years // 400
    return 365 * years + leap_days + (153 * month + 2) // 5 - _FROM_MARCH_OF_YEAR_0


def month_of(days: Integers) -> Integers:
    """The inverse of `first_day`."""
    nearest = (days + _FROM_MARCH_OF_YEAR_0 + 75) * 4800 // 146_097  # Right, or one too high.
    return nearest + (days - first_day(nearest)) // 31


def find_step(earlier: np.ndarray, later: np.ndarray, are_dates: bool, given: str | None) -> Step:
    """From pairs of neighbours in a series, each time as [instant, clock]. Gaps do not mislead it.

    `given` is a user's, such as "15 minutes". It leaves open only whether months are month ends.
    """

    def share(step: Step, adjacent: bool = False) -> float:
        first, second = scale_of(step, earlier), scale_of(step, later)
        is_next = step.between(first, second) == 1
        return (step.fits(first, second) & (is_next | (not adjacent))).sum() / max(len(first), 1)

    def commonest(unit: Unit) -> Step:
        one = Step(unit, 1)
        gaps = np.maximum(one.between(scale_of(one, earlier), scale_of(one, later)), 1)
        sizes, counts = np.unique(gaps, return_counts=True)
        usual, finest = (
            Step(unit, int(sizes[counts.argmax()])),
            Step(unit, int(np.gcd.reduce(gaps))),
        )
        is_finer = 1 - share(usual) > max(_MOST_STRAYS, 2.5 / len(gaps))
        return finest if is_finer and share(finest, True) >= _FEWEST_ADJACENT else usual

    units: tuple[Unit, ...] = _DATE_UNITS if are_dates else ("number",)
    steps = _parsed(given, units) if given else list(map(commonest, units))
    return max(steps, key=lambda step: (share(step) == 1, share(step, adjacent=True), share(step)))


def scale_of(step: Step, times: Integers) -> Integers:
    """Of [..., (instant, clock)], the one that the step counts in."""
    return times[..., int(step.unit != "minute")]


def calendar_season(step: Step, length: int) -> int:
    """The steps in a day, or else a week or a year, if a series of this length shows that."""
    cycles = (DAY, 60, WEEK) if step.minutes < DAY else (WEEK, YEAR)
    for cycle in cycles:
        size = round(cycle / step.minutes)
        if 1 < size <= length / 1.5 and abs(size * step.minutes / cycle - 1) < 0.01:
            return size
    return 1


def seen_season(series: list[np.ndarray]) -> int:
    """For times without a calendar: the period whose means best explain the changes, by BIC."""
    changes = [np.diff(each) for each in series]
    changes = [each for each in changes if len(np.unique(each[~np.isnan(each)])) > 2]

    def criterion(period: int) -> float:
        total = 0.0
        for each in changes:
            places = np.flatnonzero(~np.isnan(each))
            values, phases = each[places], places % period
            means = np.bincount(phases, values) / np.maximum(np.bincount(phases), 1)
            left = max(np.var(values - means[phases]) / values.var(), 1e-9)
            is_shown = len(values) >= 3 * period
            total += (len(values) * np.log(left) + (period - 1) * np.log(len(values))) * is_shown
        return total

    return min(range(1, min(max(map(len, changes), default=0) // 3, 400) + 2), key=criterion)


def _parsed(text: str, units: tuple[Unit, ...]) -> list[Step]:
    found = re.fullmatch(r"(\d{1,15})? *([a-z ]*?)s?", text.strip().lower().replace("_", " "))
    name, size = _LARGER.get(found[2], (found[2] or "number", 1)) if found else ("", 0)
    count = int(found[1] or 1) * size if found else 0
    steps = [Step(unit, count) for unit in units if name in (unit, unit.removesuffix(" end"))]
    if not (steps and count):
        takes = "a count and minutes, hours, days, business days, weeks, months, quarters or years"
        raise UsageError(
            f"--step cannot be {text!r}. For these times it is "
            + ("a whole number, such as 5." if units == ("number",) else f"{takes}: '15 minutes'.")
        )
    return steps

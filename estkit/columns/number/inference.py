"""Counts the units, durations and times of day in a column, and decides which it holds."""

from __future__ import annotations

import collections
import re
import unicodedata

import numpy as np
import pyarrow as pa

from estkit.columns import name_hints
from estkit.columns.base import few_strays
from estkit.columns.clock import spellings as clock
from estkit.columns.date.spellings import MONTHS
from estkit.columns.number import durations, units
from estkit.columns.number import spellings as numbers
from estkit.errors import UsageError, warn_once
from estkit.formats import cells, names

_MOST_UNITS = 10  # With more, these are names, such as those of streets.
_MOST_KEPT = 100
# Such as 12A, 3rd, 3 Mar and R101. The lone letters that are spared are common units.
_CODE_ENDS = rf"[A-JN-UX-Zabcefijn-rt-z]|st|nd|rd|th|(?i: ?(am|pm|{'|'.join(MONTHS)}))"
# Beside 1.2k, the number 850 is not in thousands.
_MULTIPLE = re.compile(
    r"(?i)(^| )(k|(?-i:M)|b|[mb]n|thousand|[mb]illion|lakh|cr|crore|[千万萬亿億].*)s?$"
)
# What is counted among the values that are explained.
_PATTERNS = {
    "codes": rf"^(\d+({_CODE_ENDS})|[A-Za-z]+\d+)$",
    "marks": "[.,]",
    "clocks": clock.FORM,
    "halves": f"^{clock.OF_12_HOURS}$",
    "afternoons": r"^(1[2-9]|2\d):",
    "mornings": r"^0[1-9]:\d\d$",
    "pairs": r"^[-+]?\d+:\d\d([.,]\d+)?$",
    "seconds": r":\d\d[:.,]\d",
}


class UnitCounts:
    """Of the values that are more than bare numbers.

    Attributes:
        explained: How many have a unit, or are a duration or a time of day.
        has_durations: Whether some were typed as durations.
    """

    def __init__(self) -> None:
        self.count = self.explained = 0
        self.has_durations = False
        self._units: collections.Counter[str] = collections.Counter()
        self._counts: collections.Counter[str] = collections.Counter()
        self._others: dict[str, None] = {}

    def add(self, values: pa.Array, words: np.ndarray) -> None:
        """`words` are those that `numbers.parse` found, with no unit given."""
        if not (ornate := words | _have_signs(cells.untyped(values))).any():
            return
        text = numbers.tidy(values.filter(ornate))
        if (is_explained := cells.matches(text, units.HINT)).any():
            is_explained[is_explained.copy()] = self._explain(text.filter(is_explained))
        self.count += len(text)
        self.explained += int(is_explained.sum())
        if len(self._others) < _MOST_KEPT:
            others = text.filter(~is_explained).unique()[:_MOST_KEPT].to_pylist()
            self._others |= dict.fromkeys(each[:30] for each in others)

    def _explain(self, text: pa.Array) -> np.ndarray:
        bare, found = units.split(text)
        has_unit = cells.mask(found.is_valid()) & numbers.are_numbers(bare)
        is_duration = cells.mask(durations.to_seconds(text, durations.HOURS_FIRST).is_valid())
        is_explained = has_unit | is_duration | cells.matches(text, clock.FORM)
        if len(text := text.filter(is_explained)):
            self._counts.update(units=has_unit.sum(), durations=is_duration.sum())
            self._counts.update({n: cells.matches(text, p).sum() for n, p in _PATTERNS.items()})
        if len(self._units) < _MOST_KEPT:
            self._units.update(cells.tally(found.filter(has_unit)))
        return is_explained

    @property
    def strays(self) -> list[str]:
        """A few of the values that are none of those; or else the units."""
        return [*(self._others or self._ranked())][:3]

    @property
    def sign(self) -> str | None:
        """The commonest currency or per cent sign. A single one is enough for a column's unit."""
        signs = (u for u in self._ranked() if u == "%" or [*map(unicodedata.category, u)] == ["Sc"])
        return next(signs, None)

    @property
    def are_mixed(self) -> bool:
        return len(self._keys()) > 1

    @property
    def are_codes(self) -> bool:
        counts = self._counts
        is_coded = 4 * counts["codes"] > counts["units"] and not counts["marks"]
        return is_coded or len(self._keys()) > _MOST_UNITS

    def hold_times(self, name: str, bare: int, varied: bool) -> bool:
        """Whether these are times of day. Where they could be durations, the name has a say."""
        counts, words = self._counts, set(names.words(name))
        if not self._suffice(counts["clocks"], varied, misfits=bare):
            return False
        if counts["halves"]:
            return True
        if counts["durations"] > counts["clocks"] or words & name_hints.DURATIONS:
            return False
        return bool(words & name_hints.CLOCKS or counts["afternoons"] or counts["mornings"])

    def unit(self, name: str, bare: int, varied: bool) -> str | None:
        """That of the column, if it holds numbers. `bare` counts those that have none.

        Unless the values are `varied`, a column that is not all alike is left to be categories.
        """
        with_unit, spans = self._counts["units"], self._counts["durations"]
        # Alone, 90 min is a number of minutes. Beside 2 h or 1:30:00, it is a duration.
        are_spans = spans > with_unit or (spans == with_unit and self.are_mixed and varied)
        if self.has_durations or (are_spans and self._suffice(spans, varied, bare=bare)):
            return self._of_durations(name, bare)
        if are_spans or self.are_codes or ((self.are_mixed or bare) and not varied):
            return None
        if not self._suffice(with_unit, varied, bare=bare):
            return None
        unit = self._ranked()[0]
        if bare and _MULTIPLE.search(unit) and not self.are_mixed:
            raise UsageError(
                f"Column {name!r} has numbers in {unit!r}, and others with no unit. Write them "
                "all out in full, or leave the column out with --ignore."
            )
        return unit

    def _suffice(self, fitting: int, varied: bool, *, bare: int = 0, misfits: int = 0) -> bool:
        """Whether the values that neither fit nor are `bare` may be mistakes or placeholders."""
        strays = self.count - fitting + misfits
        if not fitting or 4 * fitting < bare or (strays and not varied):
            return False
        placeholders = len(self._others) <= 3 and strays == self.count - self.explained < fitting
        return placeholders or few_strays(fitting + bare, strays)

    def _of_durations(self, name: str, bare: int) -> str:
        counts, words = self._counts, set(names.words(name))
        if bare and not self.has_durations:
            warn_once(f"Column {name!r} has durations, and bare numbers that are read as seconds.")
        if not counts["pairs"]:
            return durations.THREE_FIELDS
        if words & name_hints.MINUTES or (counts["seconds"] and not words & name_hints.HOURS):
            return durations.MINUTES_FIRST
        if words & (name_hints.HOURS | name_hints.CLOCKS) or self.hold_times(name, bare, True):
            return durations.HOURS_FIRST
        warn_once(
            f"Column {name!r} has durations such as 3:45, which are read as minutes and seconds. "
            'For hours and minutes, set its "unit" to "h:mm" in a --schema file.'
        )
        return durations.MINUTES_FIRST

    def _ranked(self) -> list[str]:
        """The commonest unit first, in its commonest spelling."""
        keys = self._keys()
        return sorted(self._units, key=lambda u: (-keys[units.key(u)], -self._units[u], u))

    def _keys(self) -> collections.Counter[str]:
        keys: collections.Counter[str] = collections.Counter()
        for unit, count in self._units.items():
            keys[units.key(unit)] += count
        return keys


def are_varied(distinct: int, count: int) -> bool:
    """Whether so many values differ that they would serve badly as categories or classes."""
    return distinct > 20 or distinct > max(2, count / 2)


def _have_signs(text: pa.Array) -> np.ndarray:
    """Which have a currency or per cent sign. `numbers.parse` takes those for no words."""
    if bytes(text.buffers()[2] or b"").isascii() and not cells.may_contain(text, b"$", b"%"):
        return np.zeros(len(text), bool)
    return cells.matches(text, r"[\p{Sc}%\x{FF05}]")

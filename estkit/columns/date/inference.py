"""Counts a column's dates, and decides how they are read."""

from __future__ import annotations

import collections
from typing import final

import numpy as np
import pyarrow as pa

from estkit.columns.base import Column, Kind
from estkit.columns.date import spellings as dates
from estkit.columns.date.time_zones import ZoneCounts
from estkit.columns.date.years import ShortYears
from estkit.formats import cells
from estkit.formats.options import CHOICES

_PATIENCE = 200  # Values to see before giving up, if most are no dates.
_ORDER_NOTES = {"dmy": "day first", "mdy": "month first", "ymd": "year first", None: ""}


@final
class DateCounts:
    """How many values are dates, and in which orders."""

    def __init__(self) -> None:
        self.count = self.others = self._ambiguous = 0
        self._valid: collections.Counter[str] = collections.Counter()
        self._years, self._zones = ShortYears(), ZoneCounts()
        self.stray: str | None = None

    def add(self, text: pa.Array, order: cells.Choose) -> None:
        if self.others > max(_PATIENCE, self.count):
            self.others += len(text) - text.null_count
            return
        if dates.parse_iso(text) is not None:
            self.count += len(text) - text.null_count
            self._valid.update(dict.fromkeys(CHOICES["date_order"], len(text) - text.null_count))
            return
        text = dates.present(text).drop_null()
        valid = np.zeros(len(text), bool)
        if cells.matches(text, dates.HINT).any():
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

"""Counts, in bounded memory, what is needed to tell a column's kind."""

from __future__ import annotations

import collections
import math
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data.formats import Chunk
from estkit.data.values import cells, dates, lists, numbers, strings

_DISTINCT_BYTES = 2**22
_TEXT_SAMPLE = 5000
_PATIENCE = 200  # Values to see before giving up on numbers or dates, if most are neither.
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_NUMBER_RUN = r"^(-?\d+(\.\d+)?([eE][+-]?\d+)? +){5}[\d\s.eE+-]+$"  # Longer than a phone number.
_NUMBER_WITH_UNIT = r"^[+-]?\d[\d.,]* ?[^\d\s.,]{1,8}$"


@final
class Distinct:
    """The different values among the first that are seen, until there are `limit` of them."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._values: pa.Array | None = pa.array([], pa.string())
        self.count = 0
        self.seen = 0

    def add(self, values: pa.Array) -> None:
        if self._values is not None:
            values = values.drop_null()
            spelled = strings.spell(pc.unique(values))
            self._values = pc.unique(pa.concat_arrays([self._values, spelled]))
            self.count, self.seen = len(self._values), self.seen + len(values)
            if self.count > (1 if self._values.nbytes > _DISTINCT_BYTES else self._limit):
                self._values = None

    def few(self) -> list[str]:
        """The values, if there are no more than a person could look through."""
        return self._values.to_pylist() if self._values is not None and self.count <= 1000 else []

    @property
    def ratio(self) -> float:
        return self.count / max(self.seen, 1)


@final
class NumberCounts:
    def __init__(self) -> None:
        self.count = self.words = self.padded = 0
        self.whole = True
        self.low, self.high = math.inf, -math.inf
        self.distinct_words = Distinct(10)

    def add(self, values: pa.Array, chunk: Chunk, name: str) -> None:
        if self.words > max(_PATIENCE, self.count) and values.type == pa.string():
            self.words += len(values) - values.null_count
            return
        parsed, words = numbers.parse(values, chunk.source.decimal, chunk.neighbours(name))
        found = parsed.drop_null().to_numpy()
        self.count += len(found)
        self.low = float(found.min(initial=self.low))
        self.high = float(found.max(initial=self.high))
        self.whole = self.whole and bool((found == np.floor(found)).all())
        if words.any():
            self.words += int(words.sum())
            self.distinct_words.add(values.filter(words))
        if self.whole and values.type == pa.string():
            self.padded += int(cells.matches(values, r"^0\d+$").sum())


@final
class DateCounts:
    def __init__(self) -> None:
        self.count = self.others = self.ambiguous = 0
        self.votes: collections.Counter[str] = collections.Counter()

    def add(self, text: pa.Array) -> None:
        text = strings.without(text, dates.NO_DATE).drop_null()
        valid = 0
        if self.others <= max(_PATIENCE, self.count) and cells.matches(text, dates.HINT).any():
            readings = dates.Readings(text)
            valid = int(readings.valid.sum())
            self.ambiguous += int(readings.ambiguous.sum())
            self.votes += collections.Counter(readings.votes)
        self.count += valid
        self.others += len(text) - valid


@final
class TextCounts:
    def __init__(self) -> None:
        self.count = self.with_digits = self.with_unit = self.number_runs = 0
        self._words = 0.0

    def add(self, text: pa.Array) -> None:
        if self.count < _TEXT_SAMPLE:
            text = pc.utf8_slice_codeunits(text.drop_null()[:_TEXT_SAMPLE], 0, 200)
            self.count += len(text)
            self.with_digits += int(cells.matches(text, r"\d").sum())
            self.with_unit += int(cells.matches(text, _NUMBER_WITH_UNIT).sum())
            self.number_runs += int(cells.matches(text, _NUMBER_RUN).sum())
            self._words += lists.lengths(pc.utf8_split_whitespace(text)).sum()
            if cells.matches(text, _UNSPACED_SCRIPTS).any():
                self._words += (
                    pc.count_substring_regex(text, _UNSPACED_SCRIPTS).to_numpy().sum() / 2
                )

    @property
    def mean_words(self) -> float:
        return self._words / max(self.count, 1)


@final
class ListCounts:
    def __init__(self) -> None:
        self.count = self.items = self.numbers = 0
        self.whole = self.quoted = True
        self.widths: collections.Counter[int] = collections.Counter()

    def add(self, listed: pa.Array) -> None:
        steps, items = lists.lengths(listed), listed.flatten()
        lists.refuse_long(steps)
        self.count += len(listed) - listed.null_count
        if pa.types.is_list(items.type):
            widths, counts = np.unique(lists.lengths(items), return_counts=True)
            self.widths.update(dict(zip(widths.tolist(), counts.tolist(), strict=True)))
            items = items.flatten()
        items = items[:_TEXT_SAMPLE].drop_null()
        parsed, words = numbers.parse(items, numbers.DecimalMark("."))
        self.items += len(items)
        self.quoted = self.quoted and items.type == pa.string()
        self.numbers += len(items) - int(words.sum())
        self.whole = self.whole and not pc.not_equal(parsed, pc.floor(parsed)).true_count


@final
class Profile:
    """Everything counted about one column."""

    def __init__(self, name: str, distinct_limit: int) -> None:
        self.name = name
        self.present = 0
        self.unreadable: pa.DataType | None = None
        self.distinct = Distinct(distinct_limit)
        self.numbers = NumberCounts()
        self.dates = DateCounts()
        self.text = TextCounts()
        self.lists = ListCounts()

    def add(self, chunk: Chunk, name: str) -> None:
        values = chunk.raw(name)
        if not cells.is_readable(values.type):
            self.unreadable = values.type
            return
        if cells.is_number(values.type):
            values = cells.blank_out(values, values.is_null(nan_is_null=True))
        elif not pa.types.is_list(values.type):
            values = strings.to_categories(values)
            if self.lists.count or lists.are_written(values):
                values = lists.as_lists(values)
        self.present += len(values) - values.null_count
        if pa.types.is_list(values.type):
            self.lists.add(values)
            return
        self.distinct.add(values)
        words_before = self.numbers.words
        self.numbers.add(values, chunk, name)
        if self.numbers.words > words_before:
            self.dates.add(values)
            self.text.add(values)

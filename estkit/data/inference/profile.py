"""Counts, in bounded memory, what is needed to tell a column's kind."""

from __future__ import annotations

import collections
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import KINDS, lists, strings
from estkit.columns.base import Separator
from estkit.columns.category.spellings import to_categories
from estkit.columns.date import spellings as dates
from estkit.columns.date.inference import DateCounts
from estkit.columns.number import spellings as numbers
from estkit.columns.number.inference import UnitCounts, are_varied
from estkit.columns.sets import spellings as sets
from estkit.formats import cells

_DISTINCT_BYTES = 2**22
_TEXT_SAMPLE, _SET_SAMPLE = 5000, 1000
_PATIENCE = 200  # Values to see before giving up on a kind, if most are not of it.
_UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_NUMBER_RUN = r"^(-?\d+(\.\d+)?([eE][+-]?\d+)? +){5}[\d\s.eE+-]+$"  # Longer than a phone number.
_LIKE_A_NUMBER = r"^[+-]?\d+(?:[.,]\d+)?$"
_LIKE_A_DATE = (
    r"(?i)^.{0,12}\b(\d{1,4}[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d?\.?[- ]\pL{3,9}\.?[- ](19|20)\d\d|(19|20)\d{6}T\d"
    rf"|({'|'.join(dates.MONTHS)})[a-z]{{0,6}}[-. ]+\d\d).{{0,30}}$"
)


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
            normalized = strings.normalize(pc.unique(values))
            self._values = pc.unique(pa.concat_arrays([self._values, normalized]))
            self.count, self.seen = len(self._values), self.seen + len(values)
            if self.count > (1 if self._values.nbytes > _DISTINCT_BYTES else self._limit):
                self._values = None

    def few(self) -> list[str]:
        """The values, if there are no more than a person could look through."""
        return self._values.to_pylist() if self._values is not None and self.count <= 1000 else []

    def differ_in_zeros(self) -> bool:
        """Whether two of the values would be one as plain codes."""
        if self._values is None:
            return False
        return len(pc.unique(to_categories(self._values, plain_codes=True))) < self.count

    @property
    def ratio(self) -> float:
        return self.count / max(self.seen, 1)

    @property
    def are_varied(self) -> bool:
        return are_varied(self.count, self.seen)


class NumberCounts:
    """How many values are numbers, and of what sort."""

    def __init__(self) -> None:
        self.count = self.words = self.padded = 0
        self.whole = self.rising = True
        self.low, self.high = math.inf, -math.inf
        self.distinct_words = Distinct(10)
        self.units = UnitCounts()

    def add(self, values: pa.Array, decimal: cells.Choose) -> None:
        explained = self.units.explained
        is_hopeless = self.words - explained > max(_PATIENCE, self.count + explained)
        if is_hopeless and values.type == pa.string():
            self.words += len(values) - values.null_count
            return
        parsed, words = numbers.parse(values, decimal)
        self.units.add(values, words)
        found = parsed.drop_null().to_numpy()
        self.count += len(found)
        self.rising = self.rising and bool((found > np.append(self.high, found[:-1])).all())
        self.low = float(found.min(initial=self.low))
        self.high = float(found.max(initial=self.high))
        self.whole = self.whole and bool((found == np.floor(found)).all())
        if words.any():
            strays = strings.normalize(values.filter(words))
            self.words += len(strays)
            self.distinct_words.add(strays)
        if self.whole:
            self.padded += int(cells.matches(cells.untyped(values), r"^[0\x{FF10}]\pN+$").sum())


class TextCounts:
    """What the first strings look like."""

    def __init__(self) -> None:
        self.count = self.with_digits = self.number_runs = 0
        self.like_numbers = self.like_dates = 0
        self._words = 0.0
        self._sample = pa.array([], pa.string())

    def add(self, text: pa.Array) -> None:
        if self.count < _TEXT_SAMPLE:
            text = text.drop_null()[:_TEXT_SAMPLE]
            if cells.may_contain(text, *map(str.encode, sets.SEPARATORS)):
                seen = [self._sample, pc.utf8_slice_codeunits(text.unique(), 0, 1000)]
                self._sample = pa.concat_arrays(seen).unique()[:_SET_SAMPLE]
            text = pc.utf8_slice_codeunits(text, 0, 200)
            self.count += len(text)
            self.with_digits += int(cells.matches(text, r"\d").sum())
            self.number_runs += int(cells.matches(text, _NUMBER_RUN).sum())
            self.like_numbers += int(cells.matches(text, _LIKE_A_NUMBER).sum())
            self.like_dates += int(cells.matches(text, _LIKE_A_DATE).sum())
            self._words += cells.lengths(pc.utf8_split_whitespace(text)).sum()
            if cells.matches(text, _UNSPACED_SCRIPTS).any():
                self._words += (
                    pc.count_substring_regex(text, _UNSPACED_SCRIPTS).to_numpy().sum() / 2
                )

    @property
    def separator(self) -> Separator | None:
        """What stands between the members, if the strings are sets."""
        return sets.separator_of(self._sample)

    @property
    def mean_words(self) -> float:
        return self._words / max(self.count, 1)


class ListCounts:
    """What the lists hold."""

    def __init__(self) -> None:
        self.count = self.items = self.numbers = 0
        self.whole = self.quoted = True
        self.widths: collections.Counter[int] = collections.Counter()

    def add(self, listed: pa.Array) -> None:
        steps, items = cells.lengths(listed), listed.flatten()
        lists.refuse_long(steps)
        self.count += len(listed) - listed.null_count
        if pa.types.is_list(items.type):
            widths, counts = np.unique(cells.lengths(items), return_counts=True)
            self.widths.update(dict(zip(widths.tolist(), counts.tolist(), strict=True)))
            items = items.flatten()
        items = items[:_TEXT_SAMPLE].drop_null()
        parsed, words = numbers.parse(items, numbers.point)
        self.items += len(items)
        self.quoted = self.quoted and items.type == pa.string()
        self.numbers += len(items) - int(words.sum())
        self.whole = self.whole and not pc.not_equal(parsed, pc.floor(parsed)).true_count


class Profile:
    """Everything counted about one column."""

    def __init__(self, name: str, distinct_limit: int) -> None:
        self.name = name
        self.present = 0
        self.is_categorical = False  # By its type in a frame or in Parquet.
        self.unreadable: pa.DataType | None = None
        self.distinct = Distinct(distinct_limit)
        self.numbers = NumberCounts()
        self.dates = DateCounts()
        self.text = TextCounts()
        self.lists = ListCounts()
        self.recognized = dict.fromkeys(KINDS, 0)  # How many values each kind takes for its own.
        self.spreadsheet_errors: set[str] = set()

    def add(self, raw: pa.Array, decimal: cells.Choose, date_order: cells.Choose) -> None:
        values = raw
        if not cells.is_readable(values.type):
            self.unreadable = values.type
            return
        if cells.is_number(values.type):
            values = cells.blank_out(values, values.is_null(nan_is_null=True))
        elif not pa.types.is_list(values.type):
            values = to_categories(values, plain_codes=False)
            if self.lists.count or lists.are_written(values):
                values = lists.as_lists(values)
        self.present += len(values) - values.null_count
        if pa.types.is_list(values.type):
            self.lists.add(values)
            return
        self.distinct.add(values)
        words_before = self.numbers.words
        self.numbers.add(raw if raw.type == cells.MIXED else values, decimal)
        self.spreadsheet_errors.update(numbers.spreadsheet_errors(values)[:10])
        if self.numbers.words > words_before:
            self.dates.add(values, date_order)
            self.text.add(values)
        if values.type == pa.string():
            self._recognize(values.drop_null())

    def _recognize(self, text: pa.Array) -> None:
        for name, count in self.recognized.items():
            if self.present - len(text) - count <= max(_PATIENCE, count):
                self.recognized[name] += int(KINDS[name].recognizes(text).sum())

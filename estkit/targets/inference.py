"""Infers a label: what its values show of its kind, and which classes it has."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import lists, markers, name_hints, strings
from estkit.columns.base import few_strays
from estkit.columns.conventions import DECIMAL, Convention
from estkit.columns.number import spellings as numbers
from estkit.columns.number.inference import UnitCounts, are_varied
from estkit.errors import UsageError
from estkit.formats import cells, limits, names
from estkit.formats.chunk import Chunk
from estkit.targets import classes
from estkit.targets.base import TARGETS, Label, Target, Task, are_integers

# In the order in which they are tried. The last takes any column.
_GUESSES = (Task.TAGGING, Task.MULTILABEL, Task.REGRESSION, Task.MULTICLASS)

SEPARATORS = ",;|"

_MOST_VALUES = 50_000


class LabelSurvey:
    """The kind is the one that is `given`, or one that recognises the values, or else a guess."""

    def __init__(self, column: LabelColumn, given: str | None) -> None:
        known = given or next((n for n in TARGETS if column.is_recognized_by(TARGETS[n])), None)
        self._certain = known is not None
        tried = (TARGETS[n].infer(column, self._certain) for n in ([known] if known else _GUESSES))
        self.target = next(filter(None, tried))
        self._counts: collections.Counter[str] = collections.Counter()
        self._integer = True

    def add(self, chunk: Chunk, marks: Convention) -> None:
        name = self.target.label.name
        found = chunk.find(name, "label")
        values = chunk.values(found)
        with chunk.locating(name):
            tally = self.target.tally(values, marks.of(chunk, name, found))
        if not self.target.is_number or len(self._counts) < 2:  # Two numbers show that it varies.
            self._counts.update(tally)
        item_type = values.type.value_type if pa.types.is_list(values.type) else values.type
        self._integer &= pa.types.is_integer(item_type) or not tally
        if len(self._counts) > limits.CLASSES:
            raise UsageError(
                f"The label {name!r} has more than {limits.CLASSES:,} classes, which is the "
                "limit. Check that it is not an id; if it is a quantity, pass --task regression."
            )

    def label(self, where: str) -> Label:
        label = self.target.inferred(self._counts, where, self._certain)
        return dataclasses.replace(label, integer=self._integer and are_integers(label.classes))


class Quantity(NamedTuple):
    """Whether a label measures something, and why that was decided, if it was not plain."""

    holds: bool
    note: str = ""


class Vectors(NamedTuple):
    """What a label's lists show of being vectors of numbers.

    Attributes:
        width: Their commonest length. None if there are no lists.
        are_likely: Whether they would be odd as lists of classes.
        are_certain: Whether they would be odd as tags too, as they have fractions.
    """

    width: int | None = None
    are_likely: bool = False
    are_certain: bool = False


class LabelColumn:
    """Reads only as far as it is asked to. `inputs` are the columns that tags may follow."""

    def __init__(
        self, chunks: Iterator[Chunk], name: str, inputs: Sequence[str], marks: Convention
    ) -> None:
        self._first, self._rest, self._inputs, self._marks = next(chunks), chunks, inputs, marks
        source = self._first.source
        self.name, self.where = name, source.name
        self.options, self.text_format = source.options, source.text_format

    def read_as(
        self,
        kind: type[Target],
        note: str = "",
        separator: str | None = None,
        aligned_with: str | None = None,
        unit: str | None = None,
        width: int | None = None,
    ) -> Target:
        separator = separator or self.options.label_separator
        options = dataclasses.replace(self.options, label_separator=separator)
        label = Label(
            self.name, kind.name, aligned_with=aligned_with, note=note, unit=unit, width=width
        )
        return kind(label, options)

    def is_recognized_by(self, kind: type[Target]) -> bool:
        """Judges by the first chunk."""
        count = int(kind.recognizes(self._first_text).sum())
        return few_strays(count, len(self._first_text) - count)

    def aligned_input(self, certain: bool) -> str | None:
        """The column whose sequences are as long as the label's, if there is one."""
        with self._first.locating(self.name):
            return _aligned(self._first, self.name, self._inputs, certain)

    @property
    def counts(self) -> collections.Counter[str]:
        """Of each value, until there are very many."""
        return self._scan[0]

    @property
    def holds_lists(self) -> bool:
        return self._scan[1]

    @functools.cached_property
    def vectors(self) -> Vectors:
        """Judges by the first chunk."""
        values = self._first.values(self._first.find(self.name, "label"))
        with self._first.locating(self.name):
            return _vectors(lists.as_lists(values)) if lists.are_lists(values) else Vectors()

    def is_split_at(self, separator: str) -> bool:
        return not self._is_measure and _are_lists(self.counts, separator, self._decimal == ",")

    def unit(self, certain: bool) -> str | None:
        """That of its numbers. Unless `certain`, a few values such as "5 stars" are classes."""
        units, bare = self._units
        varied = certain or are_varied(len(self.counts), self.counts.total())
        return (units.unit(self.name, bare, varied) if varied else None) or units.sign

    @property
    def _is_measure(self) -> bool:
        return self.unit(False) not in (None, self._units[0].sign)

    @functools.cached_property
    def _units(self) -> tuple[UnitCounts, int]:
        """Among its different values, and how many of those are bare numbers."""
        units, values = UnitCounts(), pa.array(list(self.counts), pa.string())
        units.has_durations = self._first.holds_durations(self._first.find(self.name, "label"))
        parsed, words = numbers.parse(values, numbers.point)
        units.add(values, words & ~numbers.are_numbers(values))
        return units, int((words | cells.mask(parsed.is_valid())).sum()) - units.count

    @functools.cached_property
    def quantity(self) -> Quantity:
        if self.text_format == "fasttext" or self.name in self._first.source.categories:
            return Quantity(False)
        if self._is_measure:
            return Quantity(True)
        decimal, is_typed = self._decimal, self._scan[2]
        if given := "." if is_typed else self.options.decimal:
            return _quantity(self.name, self.counts, lambda _: given)
        return _quantity(self.name, self.counts, functools.partial(DECIMAL.alone, decimal))

    @functools.cached_property
    def _first_text(self) -> pa.Array:
        values = self._first.values(self._first.find(self.name, "label"))
        if values.type != pa.string():
            return pa.array([], pa.string())
        return cells.without(self._text(values), strings.MISSING_MARKERS).drop_null()

    @functools.cached_property
    def _scan(self) -> tuple[collections.Counter[str], bool, bool]:
        """The counts, whether the values are lists, and whether a typed file gave numbers."""
        counts, is_typed = collections.Counter[str](), False
        for chunk in itertools.chain([self._first], self._rest):
            with chunk.locating(self.name):
                values = chunk.values(chunk.find(self.name, "label"))
                if lists.are_lists(values):
                    return counts, True, is_typed
                text = cells.without(self._text(values), ("",)).drop_null()
            counts.update(cells.tally(pc.utf8_slice_codeunits(text, 0, 500)))
            is_typed = is_typed or cells.is_number(values.type)
            if len(counts) > _MOST_VALUES:
                break
        return counts, False, is_typed

    @functools.cached_property
    def _decimal(self) -> str | None:
        if self.options.decimal or not any("," in each or "." in each for each in self.counts):
            return self.options.decimal
        return self._marks.of_others(self._first, self._first.find(self.name))

    def _text(self, values: pa.Array) -> pa.Array:
        values = markers.blank(values, self.options.missing_values)
        return cells.replace(strings.normalize(values), self.options.label_map)


def any_of(separators: Sequence[str]) -> str:
    """A regular expression for any of the separators, with the spaces around it."""
    escaped = ("".join(f"\\x{{{ord(c):x}}}" for c in separator) for separator in separators)
    return rf"\s*(?:{'|'.join(escaped)})\s*" if separators else r"\x00"


def _aligned(chunk: Chunk, name: str, inputs: Sequence[str], certain: bool) -> str | None:
    values = chunk.values(chunk.find(name, "label"))[:1000]
    separator = any_of([chunk.source.options.label_separator or " "])
    listed = lists.are_lists(values)
    tags = cells.lengths(lists.as_lists(values, separator))
    if not certain and (tags.max() < 2 or (not listed and (tags.mean() < 2 or np.ptp(tags) < 2))):
        return None
    scores = {}
    for candidate in inputs:
        column = chunk.raw(candidate)[:1000]
        if cells.is_readable(column.type):
            with chunk.locating(candidate):
                steps = cells.lengths(lists.as_lists(column))
            # Rows of one step say little: every number and category is as long.
            telling = (tags > 1) | (steps > 1) if tags.max() > 1 else tags > 0
            is_list = pa.types.is_list(column.type)
            scores[candidate] = ((steps == tags)[telling].sum() / max(telling.sum(), 1), is_list)
    best = max(sorted(scores, key=names.fold), key=scores.__getitem__, default=None)
    needed = 0.3 if certain else 0.6 if listed else 0.9
    return best if best is not None and scores[best][0] >= needed else None


def _vectors(rows: pa.Array) -> Vectors:
    rows = rows.drop_null()
    lengths, items = cells.lengths(rows), rows.flatten()
    width = int(np.bincount(lengths, minlength=1).argmax())
    if not (width and cells.is_number(items.type)):
        return Vectors(width or None)
    values, usual = items.to_numpy(zero_copy_only=False), np.mean(lengths == width)
    if (values % 1 > 0).any():  # A few of another length are then mistakes, to be named.
        are_even = bool(usual >= (0.8 if width > 1 else 1))
        return Vectors(width, are_even, are_even)
    if usual < 1 or width == 1 or np.isin(values, [0, 1]).all():
        return Vectors(width)
    repeats = (np.diff(np.sort(values.reshape(-1, width))) == 0).any(1).mean()
    are_many = len(np.unique(values)) > max(20, len(rows) / 10)
    return Vectors(width, bool(repeats > 0.05 or are_many))


def _are_lists(counts: collections.Counter[str], separator: str, decimal_comma: bool) -> bool:
    """Whether values with the separator are combinations of labels that also occur elsewhere."""
    split = [[part.strip() for part in value.split(separator)] for value in counts]
    joined = [parts for parts in split if len(parts) > 1]
    if len({len(parts) for parts in split}) == 1:
        return False
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+)*(\.\d+)?", value) for value in counts):
        padded = any(re.match(r"0\d|.*\.", part) for parts in joined for part in parts)
        if padded or any(len(set(parts)) < len(parts) == 2 for parts in joined):
            return False  # 3,05 and 1,000 and 3,3 are numbers.
        ends = {parts[-1] for parts in joined}
        starts = {parts[0] for parts in split}
        alone = sum(count for value, count in counts.items() if "," not in value)
        could_be_decimals = all(len(parts) == 2 for parts in joined)
        if could_be_decimals and (
            decimal_comma
            or ends == {"5"}
            or alone < counts.total() / 4
            or len(ends - starts) > len(ends) / 2
        ):
            return False
    occurrences = collections.Counter(part for parts in split for part in set(parts))
    recurring = [occurrences[part] > 1 for parts in joined for part in parts]
    alone_too = any(parts[0] in counts or parts[-1] in counts for parts in joined)
    return sum(recurring) >= 0.6 * len(recurring) and (alone_too or len(joined) > len(occurrences))


def _quantity(name: str, counts: collections.Counter[str], decimal: cells.Choose) -> Quantity:
    if len(counts) <= 20 and len({classes.identity(value) for value in counts}) <= 2:
        return Quantity(False)
    values, times = pa.array(list(counts)), np.array(list(counts.values()))
    try:
        parsed, words = numbers.parse(values, decimal)
    except cells.BadCell:  # Numbers either way. Reading them will ask about the decimal mark.
        return Quantity(True)
    present = cells.mask(parsed.is_valid())
    found = parsed.drop_null().to_numpy()
    strays, fitting = times[words].sum(), times[present].sum()
    placeholders = len(found) > 20 and words.sum() <= 3 and fitting > strays
    if not (few_strays(fitting, strays) or placeholders):
        return Quantity(False)
    if not (np.isfinite(found).all() and (found == np.floor(found)).all()):
        return Quantity(True)
    if any(re.fullmatch(r"0\d+", value) for value in counts):
        return Quantity(False, "codes with leading zeros (else pass --task regression)")
    histogram: collections.Counter[int] = collections.Counter()
    for value, count in zip(found, times[present], strict=True):
        histogram[int(value)] += int(count)
    are_classes, reason = _are_classes(name, histogram)
    if are_classes:
        return Quantity(False, f"{reason} (else pass --task regression)")
    return Quantity(True, f"{reason} (else pass --task multiclass)")


def _are_classes(name: str, histogram: dict[int, int]) -> tuple[bool, str]:
    """Whether integer labels name classes or measure something, and the reason."""
    if len(histogram) <= 2:
        return True, "numbers"
    values = sorted(histogram)
    counts = np.array([histogram[value] for value in values])
    span = values[-1] - values[0] + 1
    dense = len(values) >= 0.8 * span
    numbered = dense and -1 <= values[0] <= 1

    if numbered and len(values) == 3:
        return True, "numbered like classes"
    for word in reversed(names.words(name)):  # In "user_rating" the last word is what counts.
        if word in name_hints.QUANTITIES:
            return False, "named like a quantity"
        if word in name_hints.CLASSES and (counts.mean() >= 1.5 or len(values) <= 20):
            return True, "named like a class"
    if counts.mean() < 2 and not (numbered and len(values) <= 4):
        return False, "values seldom repeat"
    if numbered and (len(values) <= 4 or {"label", "labels"} & set(names.words(name))):
        return True, "numbered like classes"
    if _has_one_peak(counts):
        return False, "values cluster around a peak"
    if not dense and counts[0] > 5 * counts[-1] and _falls(counts):
        return False, "values tail off like counts"
    if numbered:
        return True, "numbered like classes"
    if (len(values) <= 12 and counts.mean() >= 4) or (span > 3 * len(values) and counts.min() >= 5):
        return True, "few values, often repeated"
    return False, "many different values"


def _has_one_peak(counts: np.ndarray) -> bool:
    """Whether the histogram rises from a thin tail and falls to another, as measurements do."""
    if len(counts) < 5 or counts.sum() < 30:
        return False
    bins = np.array([part.mean() for part in np.array_split(counts, min(len(counts), 10))])
    variation = np.abs(np.diff(bins, prepend=0, append=0)).sum()
    return bool(variation <= 2.2 * bins.max() and max(bins[0], bins[-1]) < bins.max() / 3)


def _falls(counts: np.ndarray) -> bool:
    return bool(np.maximum(np.diff(counts), 0).sum() <= 0.2 * counts.max())

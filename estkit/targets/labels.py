"""The five ways in which a label is read, each a class in the table `READERS`."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import ClassVar, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import lists, strings
from estkit.columns.number import spellings as numbers
from estkit.formats import cells, limits
from estkit.formats.options import label_map_flag
from estkit.targets.classes import ClassIndex

SEPARATORS = ",;|"

_FILL_IN = "Fill it in, or pass --skip_unlabelled to leave such rows out."
_LONGEST_CLASS = 1000


class LabelReader(abc.ABC):
    """Reads a label's column. It has no `classes` while those are still being collected."""

    class_counts: ClassVar[tuple[int, int]] = (2, limits.CLASSES)  # The fewest and the most.
    aligned: ClassVar[bool] = False  # Whether there is one label for each step of a sequence.

    def __init__(
        self,
        label_map: Mapping[str, str],
        separator: str | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        self._label_map = label_map
        self._separator = separator
        self._classes = classes
        self._index = ClassIndex(classes, label_map)
        self._markers = set(strings.MISSING_MARKERS).difference(classes, label_map.values())

    def missing(self, values: pa.Array, decimal: cells.Choose) -> np.ndarray:
        """The rows with no label. A marker such as NA is none, unless it is a known class."""
        if not pa.types.is_list(values.type):
            values = cells.without(self._mapped(values), self._markers)
        return cells.mask(values.is_null())

    @abc.abstractmethod
    def tally(self, values: pa.Array, decimal: cells.Choose) -> dict[str, int]:
        """Checks the labels, and counts each spelling."""

    @abc.abstractmethod
    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        """The labels as a model takes them."""

    def _mapped(self, values: pa.Array) -> pa.Array:
        return cells.replace(strings.normalize(values), self._label_map)


class _OneClass(LabelReader, abc.ABC):
    def tally(self, values: pa.Array, decimal: cells.Choose) -> dict[str, int]:
        return _tally(self._names(values))

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        return self._index(self._names(values))

    def _names(self, values: pa.Array) -> pa.Array:
        text = self._mapped(values)
        absent = cells.mask(cells.without(text, self._markers).is_null())
        if not absent.any():
            return text
        row = int(absent.argmax())
        if not (marker := text[row].as_py()):
            raise cells.BadCell(row, f"the label is missing. {_FILL_IN}")
        raise cells.BadCell(
            row,
            f"the label is missing ({marker!r}). {_FILL_IN} "
            f"If that is a class, pass {label_map_flag({**self._label_map, marker: marker})}.",
        )


@final
class Binary(_OneClass):
    """One of two classes, as its index."""

    class_counts = (2, 2)


@final
class Multiclass(_OneClass):
    """One class, as its index."""


@final
class Regression(LabelReader):
    """A float64 number."""

    class_counts = (0, 0)

    def missing(self, values: pa.Array, decimal: cells.Choose) -> np.ndarray:
        targets, words = self._parse(values, decimal)
        return cells.mask(targets.is_null()) & ~words

    def tally(self, values: pa.Array, decimal: cells.Choose) -> dict[str, int]:
        """Only the extremes, which tell whether the label varies."""
        extremes = pc.min_max(self.read(values, decimal)).as_py().values()
        return {f"{value:.17g}": 1 for value in extremes}

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        targets, words = self._parse(values, decimal)
        cells.refuse(words, values, "is not a number. Correct it, or pass --task multiclass.")
        cells.refuse(cells.mask(targets.is_null()), values, f"is a missing label. {_FILL_IN}")
        numbers.refuse_infinities(targets, values)
        return targets

    def _parse(self, values: pa.Array, decimal: cells.Choose) -> tuple[pa.Array, np.ndarray]:
        if self._label_map:
            text = self._mapped(values)
            kept = cells.mask(pc.equal(text, strings.normalize(values)))
            typed = kept & cells.mask(cells.untyped(values).is_null())
            found = numbers.parse(cells.blank_out(text, ~typed), numbers.point)[0]
            values = cells.mixed(text, found)
        return numbers.parse(values, decimal)


class _ClassList(LabelReader, abc.ABC):
    _separators: ClassVar[str]

    def tally(self, values: pa.Array, decimal: cells.Choose) -> dict[str, int]:
        items, counts = self._split(values)
        with cells.items_of_lists(counts):
            if not self.aligned and counts.min() == counts.max() > 1:
                _refuse_vectors(items, int(counts[0]))
            return _tally(items)

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        items, counts = self._split(values)
        with cells.items_of_lists(counts):
            return cells.nest(self._index(items), counts)

    def _split(self, values: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """The labels of all rows in one array, and how many each has. An empty cell has none."""
        if pa.types.is_list(values.type) or values.null_count == len(values):
            problem = f"is a missing label. Write [] for a row that has none. {_FILL_IN}"
            cells.refuse(cells.mask(values.is_null()), values, problem)
        # Once the classes are known, any separator that is not part of one will do.
        spelled = "".join(self._classes)
        unused = [mark for mark in self._separators if spelled and mark not in spelled]
        listed = lists.as_lists(values, any_of([self._separator] if self._separator else unused))
        counts = cells.lengths(listed)
        with cells.items_of_lists(counts):
            items = self._mapped(listed.flatten())
            empty = cells.mask(cells.without(items, ("",)).is_null())
            cells.refuse(empty, items, "is an empty entry in a list of labels. Correct the list.")
        return items, counts


@final
class Multilabel(_ClassList):
    """Any number of classes, as a list of their indices."""

    _separators = SEPARATORS + " "


@final
class Tagging(_ClassList):
    """One class for each step of a sequence, as a list of their indices."""

    aligned = True
    _separators = " "


# By the value of a `Task`.
READERS: dict[str, type[LabelReader]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
    "tagging": Tagging,
}


def any_of(separators: Sequence[str]) -> str:
    """A regular expression for any of the separators, with the spaces around it."""
    escaped = ("".join(f"\\x{{{ord(c):x}}}" for c in separator) for separator in separators)
    return rf"\s*(?:{'|'.join(escaped)})\s*" if separators else r"\x00"


def _tally(names: pa.Array) -> dict[str, int]:
    long = cells.mask(pc.greater(pc.utf8_length(names), _LONGEST_CLASS))
    cells.refuse(long, names, "is too long for a class. Is this the column to predict?")
    return cells.tally(names)


def _refuse_vectors(items: pa.Array, width: int) -> None:
    """Lists of one length may be indicators or several targets, which are not lists of classes."""
    indicators = width > 2 and cells.matches(items, r"^([01](\.0)?|true|false)$").all()
    if indicators or np.mean(cells.matches(items, r"^-?\d+\.\d+$")) > 0.5:
        raise cells.BadCell(
            0,
            f"each label is a vector of {width} numbers. List only the classes that apply, "
            'such as ["a", "c"] or [0, 2]; for regression, give one number.',
        )

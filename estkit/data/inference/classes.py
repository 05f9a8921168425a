"""Checks every label and collects the classes."""

from __future__ import annotations

import collections
import decimal
import re
from collections.abc import Mapping
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import limits
from estkit.data.formats import Chunk
from estkit.data.inference import slips
from estkit.data.inference.tasks import Plan
from estkit.data.notices import warn_once
from estkit.data.options import label_map_flag
from estkit.data.reading import read_targets
from estkit.data.schema import Label, Task
from estkit.data.values import cells, labels, lists
from estkit.errors import UsageError, listing

_LONGEST_CLASS = 1000


@final
class LabelSurvey:
    def __init__(self, name: str, plan: Plan, chosen_by_user: bool) -> None:
        self._name = name
        self._plan = plan
        self._chosen_by_user = chosen_by_user
        self._counts: collections.Counter[str] = collections.Counter()
        self._integer = True

    def add(self, chunk: Chunk) -> None:
        found = chunk.find(self._name, "label")
        values, label_map = chunk.values(found), chunk.source.options.label_map
        item_type = values.type.value_type if pa.types.is_list(values.type) else values.type
        with chunk.blaming(self._name):
            if self._plan.task is Task.REGRESSION:
                extremes = pc.min_max(read_targets(chunk, found)).as_py().values()
                if len(self._counts) < 2:
                    self._counts.update(f"{value:.17g}" for value in extremes)
                items = values
            elif self._plan.task in (Task.BINARY, Task.MULTICLASS):
                items = labels.single(values, label_map)
                self._count(items)
            else:
                items = self._count_lists(values, label_map)
        self._integer &= pa.types.is_integer(item_type) or not len(items)

    def _count_lists(self, values: pa.Array, label_map: Mapping[str, str]) -> pa.Array:
        separator = labels.separator_pattern(self._plan.separator, "")
        items, counts = labels.several(values, label_map, separator)
        with lists.blaming_rows(counts):
            if self._plan.task is Task.MULTILABEL and counts.min() == counts.max() > 1:
                _refuse_vectors(items, int(counts[0]))
            self._count(items)
        return items

    def _count(self, items: pa.Array) -> None:
        long = cells.mask(pc.greater(pc.utf8_length(items), _LONGEST_CLASS))
        cells.refuse(long, items, "is too long for a class. Is this the column to predict?")
        tally = pc.value_counts(items).flatten()
        self._counts.update(dict(zip(*(part.to_pylist() for part in tally), strict=True)))
        if len(self._counts) > limits.CLASSES:
            raise UsageError(
                f"The label {self._name!r} has more than {limits.CLASSES:,} classes, which is the "
                "limit. Check that it is not an id; if it is a quantity, pass --task regression."
            )

    def label(self, where: str, label_map: Mapping[str, str]) -> Label:
        name, task, classes = self._name, self._plan.task, self._classes()
        if len(classes) < 2:
            raise UsageError(
                f"{where}: the label {name!r} has a single class or value, "
                f"{listing(classes) or 'none'}, so there is nothing to learn. "
                "Add rows with other labels, or choose another --label."
            )
        if task is Task.REGRESSION:
            return Label(name, task, (), self._integer, note=self._plan.note)
        if task is Task.MULTICLASS and not self._chosen_by_user:
            if len(classes) > max(0.9 * self._counts.total(), 20):
                raise UsageError(
                    f"{where}: the label {name!r} has {len(classes):,} classes in "
                    f"{self._counts.total():,} rows, as an id or a text would: "
                    f"{listing((each[:40] for each in classes), 3)}.\n"
                    "Choose another --label, or pass --task multiclass if these are classes."
                )
            task = Task.BINARY if len(classes) == 2 else task
        self._warn_of_slips(classes, label_map)
        integer = self._integer and all(re.fullmatch(r"-?\d+", each) for each in classes)
        return Label(name, task, classes, integer, self._plan.aligned_with, self._plan.note)

    def _classes(self) -> tuple[str, ...]:
        """Each class in its commonest spelling."""
        spellings: dict[object, str] = {}
        for spelling in sorted(self._counts, key=lambda each: (-self._counts[each], each)):
            spellings.setdefault(labels.identity(spelling), spelling)
        classes = sorted(spellings.values())
        if all(re.fullmatch(r"[+-]?\d+(\.\d*)?([eE][+-]?\d{1,3})?", each) for each in classes):
            classes.sort(key=decimal.Decimal)
        return tuple(classes)

    def _warn_of_slips(self, classes: tuple[str, ...], label_map: Mapping[str, str]) -> None:
        merges = slips.find(sorted(classes, key=lambda each: -self._counts[each]))
        lone = [each for each in classes if self._counts[each] == 1]
        if 0 < len(merges) <= 20:
            warn_once(
                f"The label {self._name!r} has classes that differ only in case or punctuation. "
                f"To merge them, pass {label_map_flag({**label_map, **merges})}"
            )
        elif lone and len(classes) <= min(self._counts.total() / 20, 10):
            warn_once(
                f"The label {self._name!r} has {listing(lone)} in only one row. If that is a slip, "
                "correct it or use --label_map; if it is a header, pass --skip_rows 1."
            )


def _refuse_vectors(items: pa.Array, width: int) -> None:
    """Lists of one length may be indicators or several targets, which are not lists of classes."""
    indicators = width > 2 and cells.matches(items, r"^([01](\.0)?|true|false)$").all()
    if indicators or np.mean(cells.matches(items, r"^-?\d+\.\d+$")) > 0.5:
        raise cells.BadCell(
            0,
            f"each label is a vector of {width} numbers. List only the classes that apply, "
            'such as ["a", "c"] or [0, 2]; for regression, give one number.',
        )

"""Checks every label and collects the classes."""

from __future__ import annotations

import collections
import decimal
import re
from collections.abc import Mapping
from typing import final

import pyarrow as pa

from estkit.columns.conventions import Convention
from estkit.data.inference.label_plan import Plan
from estkit.data.schema import Label, Task
from estkit.errors import UsageError, listing, warn_once
from estkit.formats import limits
from estkit.formats.chunk import Chunk
from estkit.formats.options import label_map_flag
from estkit.targets.classes import identity, near_duplicates
from estkit.targets.labels import LabelReader


@final
class LabelSurvey:
    """Counts the labels as `reader` reads them."""

    def __init__(self, name: str, plan: Plan, reader: LabelReader, chosen_by_user: bool) -> None:
        self._name = name
        self._plan = plan
        self._reader = reader
        self._chosen_by_user = chosen_by_user
        self._counts: collections.Counter[str] = collections.Counter()
        self._integer = True

    def add(self, chunk: Chunk, marks: Convention) -> None:
        found = chunk.find(self._name, "label")
        values = chunk.values(found)
        with chunk.locating(self._name):
            tally = self._reader.tally(values, marks.of(chunk, self._name, found))
        if self._plan.task is not Task.REGRESSION or len(self._counts) < 2:
            self._counts.update(tally)
        item_type = values.type.value_type if pa.types.is_list(values.type) else values.type
        self._integer &= pa.types.is_integer(item_type) or not tally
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
        self._warn_of_typos(classes, label_map)
        integer = self._integer and all(re.fullmatch(r"-?\d+", each) for each in classes)
        return Label(name, task, classes, integer, self._plan.aligned_with, self._plan.note)

    def _classes(self) -> tuple[str, ...]:
        """Each class in its commonest spelling."""
        spellings: dict[object, str] = {}
        for spelling in sorted(self._counts, key=lambda each: (-self._counts[each], each)):
            spellings.setdefault(identity(spelling), spelling)
        classes = sorted(spellings.values())
        if all(re.fullmatch(r"[+-]?\d+(\.\d*)?([eE][+-]?\d{1,3})?", each) for each in classes):
            classes.sort(key=decimal.Decimal)
        return tuple(classes)

    def _warn_of_typos(self, classes: tuple[str, ...], label_map: Mapping[str, str]) -> None:
        merges = near_duplicates(sorted(classes, key=lambda each: -self._counts[each]))
        lone = [each for each in classes if self._counts[each] == 1]
        if 0 < len(merges) <= 20:
            warn_once(
                f"The label {self._name!r} has classes that differ only in case or punctuation. "
                f"To merge them, pass {label_map_flag({**label_map, **merges})}"
            )
        elif lone and len(classes) <= min(self._counts.total() / 20, 10):
            warn_once(
                f"The label {self._name!r} has {listing(lone)} in only one row. If that is a typo, "
                "correct it or use --label_map; if it is a header, pass --skip_rows 1."
            )

"""Infers one label: picks its kind, and then checks and counts all of its values."""

from __future__ import annotations

import collections
import dataclasses
from typing import final

import pyarrow as pa

from estkit.columns.conventions import Convention
from estkit.errors import UsageError
from estkit.formats import limits
from estkit.formats.chunk import Chunk
from estkit.targets.base import TARGETS, Label, Task, are_integers
from estkit.targets.label_column import LabelColumn

# In the order in which they are tried. The last takes any column.
_GUESSES = (Task.TAGGING, Task.MULTILABEL, Task.REGRESSION, Task.MULTICLASS)


@final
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

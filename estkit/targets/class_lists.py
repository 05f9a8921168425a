"""The two kinds of label whose value is a list of classes."""

from __future__ import annotations

import dataclasses
from typing import ClassVar

import numpy as np
import pyarrow as pa

from estkit.columns import lists
from estkit.errors import UsageError, warn_once
from estkit.formats import cells
from estkit.formats.files import Json
from estkit.targets.base import FILL_IN, TARGETS, Label, LabelItems, Target, Task
from estkit.targets.classification import LEAST_SHARE, ClassTarget, tally_names, task_for
from estkit.targets.inference import SEPARATORS, LabelColumn, any_of


class _ClassList(ClassTarget):
    is_list = True
    _separators: ClassVar[str]

    def tally(self, values: pa.Array, decimal: cells.Choose) -> dict[str, int]:
        items, counts = self._split(values)
        with cells.items_of_lists(counts):
            if not self.per_step and counts.min() == counts.max() > 1:
                _refuse_vectors(items, int(counts[0]))
            return tally_names(items)

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        items, counts = self._split(values)
        with cells.items_of_lists(counts):
            return cells.nest(self._index(items), counts)

    def _split(self, values: pa.Array) -> tuple[pa.Array, np.ndarray]:
        """The labels of all rows in one array, and how many each has. An empty cell has none."""
        if pa.types.is_list(values.type) or values.null_count == len(values):
            problem = f"is a missing label. Write [] for a row that has none. {FILL_IN}"
            cells.refuse(cells.mask(values.is_null()), values, problem)
        # Once the classes are known, any separator that is not part of one will do.
        given, joined = self.options.label_separator, "".join(self.classes)
        unused = [mark for mark in self._separators if joined and mark not in joined]
        listed = lists.as_lists(values, any_of([given] if given else unused))
        counts = cells.lengths(listed)
        with cells.items_of_lists(counts):
            items = self.text(listed.flatten())
            empty = cells.mask(cells.without(items, ("",)).is_null())
            cells.refuse(empty, items, "is an empty entry in a list of labels. Correct the list.")
        return items, counts


@TARGETS.add
class Multilabel(_ClassList):
    """Any number of classes, as a list of their indices."""

    name = Task.MULTILABEL.value
    exclusive = False
    baseline_rule = "just the labels that most rows have"
    _separators = SEPARATORS + " "

    @classmethod
    def infer(cls, column: LabelColumn, certain: bool) -> Target | None:
        if column.vectors.are_likely and not certain:
            return None
        if column.options.label_separator or column.holds_lists:
            return column.read_as(cls)
        used = [mark for mark in cls._separators if any(mark in each for each in column.counts)]
        if certain:
            return column.read_as(cls, separator=next(iter(used), None))
        if column.text_format == "fasttext":
            return column.read_as(cls, separator=" ") if " " in used else None
        for mark in used:
            if mark != " " and column.is_split_at(mark):
                example = cells.show(next(value for value in column.counts if mark in value))
                warn_once(
                    f"The label {column.name!r} is split at {mark!r}, so {example} is several "
                    "labels. To confirm that, pass --task multilabel; else --task multiclass or "
                    "regression."
                )
                return column.read_as(cls, f"split at {mark!r} (else pass --task)", mark)
        return None

    def items(self, labels: pa.Array, row_weights: np.ndarray) -> LabelItems:
        """A class that a row names twice counts once."""
        found, count = super().items(labels, row_weights), len(self.label.scored_classes)
        pairs = np.unique(found.rows.astype(np.int64) * count + found.values)
        return LabelItems(pairs % count, pairs // count, row_weights)

    def baseline(self, totals: np.ndarray, weight: float) -> np.ndarray:
        return np.clip(totals / weight, LEAST_SHARE, 1 - LEAST_SHARE)

    def decided(self, outputs: Json) -> Json:
        pairs = zip(outputs["probabilities"], self.classes, strict=True)
        ranked = sorted(pairs, key=lambda pair: -pair[0])
        above = [name for probability, name in ranked if probability > self.decision.threshold]
        return {**outputs, "prediction": above}

    def readable(self, outputs: Json) -> Json:
        if "probabilities" in outputs:
            outputs = {**outputs, "prediction": list(map(self.written, outputs["prediction"]))}
        return super().readable(outputs)


@TARGETS.add
class Tagging(_ClassList):
    """One class for each step of a sequence, as a list of their indices."""

    name = Task.TAGGING.value
    per_step = True
    _separators = " "

    @classmethod
    def infer(cls, column: LabelColumn, certain: bool) -> Target | None:
        if not certain and (column.text_format == "fasttext" or column.vectors.are_certain):
            return None
        if sequence := column.aligned_input(certain or column.text_format == "conll"):
            return column.read_as(cls, "", column.options.label_separator or " ", sequence)
        if certain:
            raise UsageError(
                f"{column.where}: for tagging, {column.name!r} must hold one tag for each step of "
                "another column. Give both as lists, or as words separated by spaces."
            )
        return None

    def step_label(self) -> Label:
        return dataclasses.replace(self.label, task=task_for(self.classes), aligned_with=None)


def _refuse_vectors(items: pa.Array, width: int) -> None:
    """Lists of one length may be indicators or a vector, which are not lists of classes."""
    indicators = width > 2 and cells.matches(items, r"^([01](\.0)?|true|false)$").all()
    if indicators or np.mean(cells.matches(items, r"^-?\d+\.\d+$")) > 0.5:
        raise cells.BadCell(
            0,
            f"each label is a vector of {width} numbers. List only the classes that apply, "
            'such as ["a", "c"] or [0, 2]; to predict the numbers, pass --task regression.',
        )

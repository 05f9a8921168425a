"""A label that is a number."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.columns.number import spellings as numbers
from estkit.formats import cells
from estkit.formats.files import Json
from estkit.targets.base import FILL_IN, TARGETS, Target, Task
from estkit.targets.inference import LabelColumn


@TARGETS.add
class Regression(Target):
    """A number, as a float64."""

    name = Task.REGRESSION.value

    @classmethod
    def infer(cls, column: LabelColumn, certain: bool) -> Target | None:
        if certain:
            return column.read_as(cls, unit=column.unit(certain))
        if column.quantity.holds:
            return column.read_as(cls, column.quantity.note, unit=column.unit(certain))
        return None

    def missing(self, values: pa.Array, decimal: cells.Choose) -> np.ndarray:
        parsed, words = self._parse(values, decimal)
        return cells.mask(parsed.is_null()) & ~words

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        parsed, words = self._parse(values, decimal)
        numbers.refuse_words(words, values, self.label.unit, "pass --task multiclass")
        cells.refuse(cells.mask(parsed.is_null()), values, f"is a missing label. {FILL_IN}")
        numbers.refuse_infinities(parsed, values)
        return parsed

    def columns(self, rows: Sequence[Json]) -> dict[str, pa.Array]:
        if rows:
            return super().columns(rows)
        keys = ["prediction", *(f"quantile_{each}" for each in self.decision.quantiles)]
        return dict.fromkeys(keys, pa.array([], pa.float64()))

    def _parse(self, values: pa.Array, decimal: cells.Choose) -> tuple[pa.Array, np.ndarray]:
        if self.options.label_map:
            text = self.text(values)
            kept = cells.mask(pc.equal(text, strings.normalize(values)))
            typed = kept & cells.mask(cells.untyped(values).is_null())
            found = numbers.parse(cells.blank_out(text, ~typed), numbers.point)[0]
            values = cells.mixed(text, found)
        return numbers.parse(values, decimal, self.label.unit, self.options.missing_values)

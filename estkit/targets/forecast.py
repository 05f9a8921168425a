"""A label whose next values are forecast."""

from __future__ import annotations

import pyarrow as pa

from estkit.errors import UsageError
from estkit.formats import cells
from estkit.targets.base import TARGETS, Target, Task
from estkit.targets.inference import LabelColumn

NEEDS = "Forecasting needs `estkit train` with one --label, --time_column and --horizon."


@TARGETS.add
class Series(Target):
    """Its history is an input too, so `data.series` reads it as one."""

    name = Task.FORECAST.value
    is_number = False
    baseline_rule = "the value of a season before"

    @classmethod
    def infer(cls, column: LabelColumn, certain: bool) -> Target | None:
        raise UsageError(NEEDS)

    def read(self, values: pa.Array, decimal: cells.Choose) -> pa.Array:
        raise UsageError(NEEDS)

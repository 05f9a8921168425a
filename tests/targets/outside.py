"""A kind of label from outside the package, and the task that learns it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import estkit
from estkit import data, pipeline, targets

PATTERN = r"^(?P<hours>\d+)h(?P<minutes>[0-5]\d)$"


@targets.TARGETS.add
class Duration(targets.Target):
    """Such as 1h05, which is read as 65 minutes."""

    name = "duration"
    strata = ("under three hours", "longer")

    @classmethod
    def recognizes(cls, text):
        return pc.match_substring_regex(text, PATTERN).to_numpy(zero_copy_only=False)

    def read(self, values, decimal):
        parts = pc.extract_regex(self.text(values), PATTERN).to_pylist()
        if None in parts:
            row = parts.index(None)
            raise data.BadCell(row, f"{values[row].as_py()!r} is no duration such as 1h05.")
        return pa.array([60.0 * int(each["hours"]) + int(each["minutes"]) for each in parts])

    def stratify(self, items):
        return (items.values >= 180).astype(int)

    def readable(self, outputs):
        hours, minutes = divmod(round(outputs["prediction"]), 60)
        return {**outputs, "duration": f"{hours}h{minutes:02}"}


@pipeline.TASKS.add
class DurationTask(pipeline.Task):
    name = reads = "duration"

    def head(self, encoding, training):
        return estkit.heads.PoissonRegressionHead(weight_column=self.weight_key)

    def baseline_logits(self, totals, weight, encoding):
        return np.log(self.target.baseline(totals, weight))

    def outputs(self, predictions, encoding):
        return {"prediction": predictions["predictions"][:, 0]}

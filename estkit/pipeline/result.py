"""How a run ended, for programs and for people."""

from __future__ import annotations

import dataclasses
from typing import final

import numpy as np

from estkit.errors import printable
from estkit.files import Json

CONFUSION = "confusion_matrix"

_MAX_MATRIX_CLASSES = 20
_LISTED_CONFUSIONS = 10
_STOPS = {
    "max_steps": "its step limit was reached",
    "patience": "validation scores stopped improving",
    "signal": "it was asked to; run the same command to go on",
    "ended": "its input ended",
}


@final
@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of `train`.

    Attributes:
        export_dir: The SavedModel of the best checkpoint. None if a signal came before any step.
        global_step: The step at which training stopped.
        best_step: The step of the exported weights.
        stop: Why it stopped: "max_steps", "patience" or "signal".
        scored_on: The name of the set that `metrics` are from. It is "training" when the data
            were too few for a validation split.
        metrics: The scores of the exported weights.
        raw_metrics: The scores of the same checkpoint's raw weights, if weights are averaged.
        eval_metrics: The scores of the exported weights on each evaluation set.
        classes: The labels of the confusion matrix.
        confusion: How often each class (a row) was predicted to be each class (a column).
        signal: The number of the signal that stopped the run, if one did.
        headline_metrics: Those that `summary` shows; without any, all.
    """

    export_dir: str | None
    global_step: int
    best_step: int
    stop: str
    scored_on: str = ""
    metrics: Json = dataclasses.field(default_factory=dict)
    raw_metrics: Json = dataclasses.field(default_factory=dict)
    eval_metrics: dict[str, Json] = dataclasses.field(default_factory=dict)
    classes: tuple[str, ...] = ()
    confusion: list[list[int]] | None = None
    signal: int | None = None
    headline_metrics: tuple[str, ...] = ()

    def summary(self) -> str:
        """Why training stopped, the scores and the export, as text for a terminal."""
        parts = [f"Training stopped at step {self.global_step:,} because {_STOPS[self.stop]}."]
        if self.metrics:
            parts.append(self._scores())
        if self.confusion:
            parts.append(self._confusions(np.array(self.confusion)))
        if self.export_dir:
            parts.append(f"The model from step {self.best_step:,} is in {self.export_dir}")
        return "\n\n".join(parts)

    def _scores(self) -> str:
        columns = {self.scored_on: self.metrics}
        if self.raw_metrics:
            columns = {
                f"{self.scored_on}, averaged": self.metrics,
                f"{self.scored_on}, raw": self.raw_metrics,
            }
        columns |= {name: m for name, m in self.eval_metrics.items() if name != self.scored_on}
        rows = [
            [name, *(f"{scores[name]:.4f}" for scores in columns.values())]
            for name in self.headline_metrics or self.metrics
            if isinstance(self.metrics.get(name), float)
        ]
        examples = ["examples", *(f"{scores['examples']:,}" for scores in columns.values())]
        return _table([["", *columns], *rows, examples])

    def _confusions(self, counts: np.ndarray) -> str:
        names = [printable(" ".join(name.split()))[:24] for name in self.classes]
        if len(names) <= _MAX_MATRIX_CLASSES:
            rows = [[name, *map(str, row)] for name, row in zip(names, counts, strict=True)]
            heading = f"Confusion matrix on {self.scored_on} (a row for each true class):"
            return f"{heading}\n{_table([['', *(name[:8] for name in names)], *rows])}"
        mistakes = counts - np.diag(np.diag(counts))
        worst = np.argsort(-mistakes, axis=None, kind="stable")[:_LISTED_CONFUSIONS]
        rows = [
            [names[true], names[predicted], str(mistakes[true, predicted])]
            for true, predicted in zip(*np.unravel_index(worst, counts.shape), strict=True)
            if mistakes[true, predicted]
        ]
        heading = f"Commonest mistakes on {self.scored_on}:"
        return f"{heading}\n{_table([['true', 'predicted', 'count'], *rows])}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )

"""Several labels, each with its own task, under one `MultiHead`."""

from __future__ import annotations

import dataclasses

import pyarrow as pa

from estkit import data
from estkit.base import Features, Labels, Logits, MetricOps, Predictions
from estkit.errors import UsageError
from estkit.formats.files import Json
from estkit.heads import Head, MultiHead, signatures
from estkit.heads.base import Score
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import COMBINED_ERROR, LinearFit, Outputs, Part, Task, TrendTarget
from estkit.targets import several
from estkit.targets.base import Decision


def task_of(schema: data.Schema, name: str | None, decision: Decision | None = None) -> Task:
    """That of all the schema's labels. Without a `name`, each has the task of its own kind."""
    if len(schema.labels) > 1:
        return SeveralLabels(schema, decision, name)
    task = TASKS[name or schema.target.name](schema, decision)
    if task.label.width and task.label_spec.shape.rank == 1:
        raise UsageError(
            f"The task {task.name!r} takes one number a row, and {task.label.name!r} holds lists. "
            "Leave out --task."
        )
    return task


class SeveralLabels(Task):
    """Its `label` and `target` are the first label's. What is done for each label, `parts` do."""

    name = "several"
    selection_metric = COMBINED_ERROR

    def __init__(self, schema: data.Schema, decision: Decision | None, name: str | None) -> None:
        super().__init__(schema, decision)
        self._name, self._tasks = name, dict[str, Task]()
        for label in schema.labels:
            if label.aligned_with != self.label.aligned_with:
                tags, other = (label, self.label) if label.aligned_with else (self.label, label)
                raise UsageError(
                    f"{tags.name!r} has a tag for each step of {tags.aligned_with!r}, and "
                    f"{other.name!r} does not, so one model cannot predict both. Train one for "
                    "each, and --ignore the other label."
                )
            alone = dataclasses.replace(schema, labels=(label,))
            self._tasks[label.name] = task_of(alone, name, self.decision.of(label.name))
        self._decoder = several.Several(self._tasks)
        named = (part.metric(key) for part in self.parts for key in part.task.headline_metrics)
        self.headline_metrics = (COMBINED_ERROR, *named)

    @property
    def parts(self) -> list[Part]:
        return [Part(task, index, name) for index, (name, task) in enumerate(self._tasks.items())]

    def under(self, decision: Decision) -> Task:
        return SeveralLabels(self._schema, decision, self._name)

    @property
    def takes_threshold(self) -> bool:
        return self._decoder.takes_threshold

    def stated_decision(self) -> Json:
        """Each is a dict by label."""
        found: Json = {}
        for name, task in self._tasks.items():
            for key, value in task.stated_decision().items():
                found.setdefault(key, {})[name] = value
        return found

    def targets(self, labels: Labels, encoding: Encoding) -> Labels:
        return {p.name: p.task.targets(p.labels(labels), p.encoding(encoding)) for p in self.parts}

    def head(self, encoding: Encoding, training: bool) -> Head:
        heads = (part.task.head(part.encoding(encoding), training) for part in self.parts)
        return MultiHead(list(map(_Named, heads, self._tasks)))

    def trend_targets(
        self, rows: pa.RecordBatch, encoding: Encoding, fit: LinearFit
    ) -> dict[int, TrendTarget]:
        found, start = dict[int, TrendTarget](), 0
        for part in self.parts:
            task, own = part.task, part.encoding(encoding)
            targets = task.trend_targets(rows, own, fit)
            found |= {start + index: each for index, each in targets.items()}
            start += task.head(own, False).logits_dimension
        return found

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        return several.joined(
            {
                str(p.name): p.task.outputs(p.predictions(predictions), p.encoding(encoding))
                for p in self.parts
            }
        )

    def readable(self, outputs: Json) -> Json:
        return self._decoder.readable(outputs)

    def decided(self, outputs: Json) -> Json:
        return self._decoder.decided(outputs)


class _Named(Head):
    """A task's head under its label's name, which the task knows nothing of."""

    def __init__(self, head: Head, name: str) -> None:
        self._head, self._name = head, name

    @property
    def name(self) -> str:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._head.logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._head.loss_reduction

    @property
    def feature_keys(self) -> tuple[str, ...]:
        return self._head.feature_keys

    @property
    def input_sequence_mask_key(self) -> str:
        return getattr(self._head, "input_sequence_mask_key", "")

    def _predictions(self, logits: Logits) -> Predictions:
        return self._head._predictions(logits)

    def _serve(self, logits: Logits, features: Features) -> tuple[Predictions, signatures.Outputs]:
        return self._head._serve(logits, features)

    def _score(self, labels: Labels, logits: Logits, features: Features) -> Score:
        score = self._head._score(labels, logits, features)

        def metrics() -> MetricOps:
            return {self._metric_key(key): pair for key, pair in score.metrics().items()}

        return score._replace(metrics=metrics)

"""Classes that rows to be scored have and training lacked. Each counts as a wrong answer."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

from estkit import data
from estkit.data.reading import count_labels
from estkit.errors import listing, warn_once
from estkit.pipeline.model import Model
from estkit.pipeline.tasks._classes import ClassTask


def found_in(model: Model, sources: Iterable[data.Data], options: data.ReadOptions) -> Model:
    """The model, ready to score these sources.

    Where most labels are unknown, they are likelier to be written otherwise than to be new. Those
    are left for the reader to refuse, with its advice, as are misspellings of a known class.
    """
    tasks = [part.task for part in model.task.parts if isinstance(part.task, ClassTask)]
    if not tasks:
        return model
    found: dict[str, list[str]] = {}
    for source, task in itertools.product(sources, tasks):
        counts = count_labels(source, model.run.schema, options, task.label.name)
        new = task.target.new_among(counts)
        if 0 < (count := sum(new.values())) <= counts.total() / 2:
            found[task.label.name] = list(dict.fromkeys([*found.get(task.label.name, ()), *new]))
            warn_once(
                f"{data.name_of(source)}: {count:,} of {counts.total():,} labels in "
                f"{task.label.name!r} are of a class that training lacked: "
                f"{listing(name[:60] for name in new)}. They count as wrong answers, with a "
                "probability of 0, so the log loss is undefined. If one is a known class under "
                "another name, pass --label_map."
            )
    return given(model, found)


def given(model: Model, new_classes: Mapping[str, list[str]]) -> Model:
    """The model, with these new classes for each label that is named."""
    run = model.run
    labels = (
        dataclasses.replace(label, new_classes=tuple(new_classes.get(label.name, ())))
        for label in run.schema.labels
    )
    schema = dataclasses.replace(run.schema, labels=tuple(labels))
    source = dataclasses.replace(run.source, new_classes=dict(new_classes))
    run = dataclasses.replace(run, schema=schema, source=source)
    return Model(run, model.task.decision)

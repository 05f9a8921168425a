"""The settings that are about the label: chosen for a new run, and handed to its task."""

from __future__ import annotations

from estkit.heads.quantile import checked_quantiles
from estkit.pipeline.feed.rows import TypedRows, label_items
from estkit.pipeline.settings import Settings
from estkit.pipeline.tasks._base import Task
from estkit.targets import losses
from estkit.targets.base import Decision


def decision_of(settings: Settings) -> Decision:
    """As it stands before the validation rows have tuned it."""
    return Decision(
        None if settings.positive_label is None else str(settings.positive_label),
        settings.threshold if isinstance(settings.threshold, float) else Decision.threshold,
        settings.tag_scheme,
        settings.loss,
        checked_quantiles(settings.quantiles) if settings.quantiles else (),
    )


def loss(task: Task, rows: TypedRows, given: Settings, is_warm: bool) -> str | None:
    """A new run's. A warm start that inherits none has a source from when all were squared."""
    if not task.takes_loss:
        for flag in ("loss", "quantiles"):
            if getattr(given, flag):
                raise task.target.inapplicable(flag, task.name)
        return None
    named = given.loss or ("squared" if is_warm else None)
    return losses.choose(task.label, named, lambda: (label_items(b, rows.schema) for b in rows))

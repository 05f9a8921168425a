"""A warm start's numeric labels that have left the source's scale, and the logits that follow."""

from __future__ import annotations

import dataclasses

import numpy as np

from estkit.errors import warn_once
from estkit.pipeline.encoding import Encoding, LabelScale
from estkit.pipeline.tasks._base import LogitChange, Part, Task

_MOVED_DEVIATIONS = 3
# A network that starts with logits beyond this spends its training on coming back.
_MOST_LOGIT = 25.0


def settled(task: Task, old: Encoding, new: Encoding) -> Encoding:
    """`new`, with the `old` scale of each label that has not moved, or whose task cannot follow."""
    scales = []
    for part in task.parts:
        can_follow = part.task.logit_change(part.encoding(old), part.encoding(new)) is not None
        pairs = zip(old.label_scales[part.index], new.label_scales[part.index], strict=True)
        # Which labels are wild is for the new rows to say.
        scales.append(
            tuple(
                now
                if can_follow and _has_moved(before, now)
                else dataclasses.replace(before, low=now.low, high=now.high)
                for before, now in pairs
            )
        )
    new = dataclasses.replace(new, label_scales=tuple(scales))
    factors = logit_change(task, old, new).factors
    trend = new.trend and new.trend.mapped(lambda logits: logits * factors)
    return dataclasses.replace(new, trend=trend)


def logit_change(task: Task, old: Encoding, new: Encoding) -> LogitChange:
    """For all the logits of a model, from its source's encoding and its own."""
    changes = (_change_of(part, part.encoding(old), part.encoding(new)) for part in task.parts)
    return LogitChange(*map(np.concatenate, zip(*changes, strict=True)))


def _change_of(part: Part, old: Encoding, new: Encoding) -> LogitChange:
    count, change = part.task.head(new, False).logits_dimension, part.task.logit_change(old, new)
    if change and np.abs(change).max() <= _MOST_LOGIT:
        return change
    if change:
        warn_once(
            f"The label {part.task.label.name!r} has moved too far for the old model's predictions "
            "to be a good start, so they are moved to its new mean and spread."
        )
    return LogitChange(np.ones(count), np.zeros(count))


def _has_moved(old: LabelScale, new: LabelScale) -> bool:
    return max(abs(new.mean - old.mean), new.scale) > _MOVED_DEVIATIONS * old.scale

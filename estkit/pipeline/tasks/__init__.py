"""A module for each task: what is predicted, and how that is trained, scored and served."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.options import Registry

if TYPE_CHECKING:
    from estkit.pipeline.tasks._base import Task

TASKS: Registry[Task] = Registry("task", __name__, __path__)

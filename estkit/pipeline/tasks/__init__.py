"""A module for each task: what is predicted, and how that is trained, scored and served."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.pipeline.table import Table

if TYPE_CHECKING:
    from estkit.pipeline.tasks._base import Task

TASKS: Table[Task] = Table("task", __name__, __path__)

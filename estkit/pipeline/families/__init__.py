"""A module for each model family. The flags come from these, so they import no TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.pipeline.table import Table

if TYPE_CHECKING:
    from estkit.pipeline.families._base import Family

FAMILIES: Table[Family] = Table("model", __name__, __path__)

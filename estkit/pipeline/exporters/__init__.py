"""A module for each format in which a checkpoint can be exported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.pipeline.table import Table

if TYPE_CHECKING:
    from estkit.pipeline.exporters._base import Exporter

EXPORTERS: Table[Exporter] = Table("export format", __name__, __path__)

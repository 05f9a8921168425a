"""A module for each format in which a checkpoint can be exported."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.options import Registry

if TYPE_CHECKING:
    from estkit.pipeline.exporters._base import Exporter

EXPORTERS: Registry[Exporter] = Registry("export format", __name__, __path__)

"""A module for each model family. The flags come from these, so they import no TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estkit.options import Registry

if TYPE_CHECKING:
    from estkit.pipeline.families._base import Family

FAMILIES: Registry[Family] = Registry("model", __name__, __path__)

"""Serving receivers, the export hook, and finding exports."""

from estkit.export.folders import find_export
from estkit.export.hook import ExportHook
from estkit.export.receivers import (
    example_receiver_fn,
    raw_receiver_fn,
    sequence_example_receiver_fn,
)

__all__ = [
    "ExportHook",
    "example_receiver_fn",
    "find_export",
    "raw_receiver_fn",
    "sequence_example_receiver_fn",
]

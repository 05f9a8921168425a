"""From a user's files to a schema, and to validated, typed Arrow batches."""

from estkit.data.inference import infer_schema
from estkit.data.options import ReadOptions, parse_label_map
from estkit.data.reading import read_typed
from estkit.data.schema import Column, Kind, Label, Schema, Task
from estkit.data.values.strings import MISSING_MARKERS

__all__ = [
    "MISSING_MARKERS",
    "Column",
    "Kind",
    "Label",
    "ReadOptions",
    "Schema",
    "Task",
    "infer_schema",
    "parse_label_map",
    "read_typed",
]

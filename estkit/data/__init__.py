"""From a user's files to a schema, and to validated, typed Arrow batches."""

from estkit.data.formats import expand
from estkit.data.inference import infer_schema
from estkit.data.options import ReadOptions, parse_label_map
from estkit.data.reading import read_typed
from estkit.data.schema import Column, Kind, Label, Schema, Task
from estkit.data.values.strings import CATEGORY_SPELLINGS, MISSING_MARKERS

__all__ = [
    "CATEGORY_SPELLINGS",
    "MISSING_MARKERS",
    "Column",
    "Kind",
    "Label",
    "ReadOptions",
    "Schema",
    "Task",
    "expand",
    "infer_schema",
    "parse_label_map",
    "read_typed",
]

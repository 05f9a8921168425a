"""From a user's data to a schema, and to validated, typed Arrow batches."""

from estkit.columns import Column, Kind
from estkit.columns.category.spellings import CATEGORY_SPELLINGS
from estkit.columns.strings import MISSING_MARKERS
from estkit.columns.values import read_values
from estkit.data import notices
from estkit.data.inference import infer_schema
from estkit.data.reading import read_typed
from estkit.data.schema import Schema
from estkit.formats.cells import BadCell
from estkit.formats.folders import expand
from estkit.formats.options import ReadOptions, parse_label_map
from estkit.formats.recognition import digest
from estkit.formats.sources import Data, Frame, name_of
from estkit.targets.base import Label, Task

__all__ = [
    "CATEGORY_SPELLINGS",
    "MISSING_MARKERS",
    "BadCell",
    "Column",
    "Data",
    "Frame",
    "Kind",
    "Label",
    "ReadOptions",
    "Schema",
    "Task",
    "digest",
    "expand",
    "infer_schema",
    "name_of",
    "notices",
    "parse_label_map",
    "read_typed",
    "read_values",
]

"""A package for each kind of column: its spellings, its encoder, and its forms in both exports.

Importing this fills `KINDS`, and starts no TensorFlow. A kind loads its graph's modules when a
graph needs them.
"""

from estkit.columns import category, clock, date, number, series, sets, text  # noqa: F401
from estkit.columns.base import KINDS, ColumnKind, kind_of
from estkit.columns.base import Column as Column  # These two are public in estkit.data.
from estkit.columns.base import Kind as Kind

__all__ = ["KINDS", "ColumnKind", "kind_of"]

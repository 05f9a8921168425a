"""The values that decide a split."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.columns import kind_of
from estkit.data import Column, Kind, ReadOptions, Schema, named_columns
from estkit.errors import UsageError
from estkit.pipeline.holdout import keys


def group_keys(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> np.ndarray:
    """Rows with no value form one group."""
    column = Column(named_columns.find(schema, name, "group_column").name, Kind.CATEGORY)
    batches = named_columns.read(source, schema, options, [column])
    return np.concatenate([keys.of_values(batch[column.name]) for batch in batches])


def times(source: data.Data, schema: Schema, options: ReadOptions, name: str) -> np.ndarray:
    """Numbers as they are, and dates in seconds."""
    column = named_columns.time_column_of(source, schema, options, name)
    batches = named_columns.read(source, schema, options, [column])
    values = pa.chunked_array(batch[column.name] for batch in batches)
    if values.null_count:
        raise UsageError(
            f"{data.name_of(source)}: --time_column {name!r} has no value in "
            f"{values.null_count:,} of the rows, first in example "
            f"{values.is_null().index(True).as_py() + 1:,}. Fill it in, or remove those rows."
        )
    return np.stack(kind_of(column).sort_keys(values.combine_chunks())).sum(0, np.float64)

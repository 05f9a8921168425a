"""Names the values that lie far from all the others of their column, such as 999999."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import Column, Kind, kind_of
from estkit.columns.statistics import tame_range
from estkit.data.reading import row_converter
from estkit.data.schema import Schema
from estkit.errors import listing, warn_once
from estkit.formats import cells
from estkit.formats.options import ReadOptions
from estkit.formats.sources import Data
from estkit.targets.losses import learnt_range

_MOST_NAMED = 10
_OF_LABELS = "Such a label is not learnt either, unless you pass --keep_wild_labels. "


def warn_of_wild_values(
    source: Data,
    schema: Schema,
    options: ReadOptions,
    batches: Iterable[pa.RecordBatch],
    sample: pa.RecordBatch,
    keep_wild_labels: bool | None = None,
) -> None:
    """Among the inputs and labels. `batches` are the typed rows of `source`, and `sample` is some.

    Typed rows do not know their lines, so the source is read again if there is one to name.
    """
    labels = (Column(e.name, Kind.NUMERIC_SEQUENCE, e.width or 1) for e in schema.labels)
    of_label = functools.partial(learnt_range, keep_wild=bool(keep_wild_labels))
    limits = {
        column: np.transpose([range_of(channel) for channel in found[0].T])
        for columns, range_of in ((schema.features, tame_range), (labels, of_label))
        for column in columns
        if (found := _numbers(column, sample[column.name]))
    }
    counts = dict.fromkeys(limits, 0)
    for batch in batches:
        for column, rows, _ in _wild(batch, limits):
            counts[column] += len(rows)
    if not (limits := {column: each for column, each in limits.items() if counts[column]}):
        return
    total, located = sum(counts.values()), _located(source, schema, options, limits)
    named = list(itertools.islice(located, min(total, _MOST_NAMED)))
    lines = [f"\n  {place}: {value}" for place, value in named]
    advice = _OF_LABELS * any(column.name in schema.label_names for column in limits)
    warn_once(
        f"{total:,} value{'s' * (total > 1)} of {listing(column.name for column in limits)} "
        f"{'lie' if total > 1 else 'lies'} far from all the others, and will not count in the "
        f"scales. {advice}Correct a mistake, or pass an input's marker for a gap as "
        "--missing_values:" + "".join(lines) + "\n  …" * (total > len(named)),
        [value for _, value in named],
    )


def _located(
    source: Data, schema: Schema, options: ReadOptions, limits: Mapping[Column, np.ndarray]
) -> Iterator[tuple[str, str]]:
    """The place of each wild value, and the value in quotes."""
    converter = row_converter(source, schema, options)
    for chunk in converter.examples():
        batch = converter.convert(chunk)
        for column, rows, values in _wild(batch, limits):
            for row, value in zip(rows.tolist(), values, strict=True):
                is_date = column.kind is Kind.DATE
                shown = batch[column.name][row].as_py() if is_date else f"{value:.15g}"
                yield (
                    f"{chunk.source.name}, {chunk.place(row)}, column {column.name!r}",
                    repr(shown),
                )


def _wild(
    batch: pa.RecordBatch, limits: Mapping[Column, np.ndarray]
) -> Iterator[tuple[Column, np.ndarray, np.ndarray]]:
    """Each column, the row of each of its wild values, and those values."""
    for column, (low, high) in limits.items():
        if found := _numbers(column, batch[column.name]):
            numbers, rows = found
            is_wild = (numbers < low) | (numbers > high)
            yield column, rows[np.nonzero(is_wild)[0]], numbers[is_wild]


def _numbers(column: Column, values: pa.Array) -> tuple[np.ndarray, np.ndarray] | None:
    """As `[steps, channels]`, with the row of each step. None for a column of anything else."""
    if values.type == pa.list_(pa.float64()):
        steps = values.flatten().to_numpy(zero_copy_only=False).reshape(-1, column.width)
        return steps, pc.list_parent_indices(values).to_numpy()[:: column.width]
    rows = np.flatnonzero(cells.mask(values.is_valid()))
    if values.type == pa.float64():
        return values.drop_null().to_numpy()[:, None], rows
    if column.kind is Kind.DATE:
        return np.sum(kind_of(column).sort_keys(values.drop_null()), 0, float)[:, None], rows
    return None

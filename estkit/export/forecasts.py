"""From the rows of a table of series, through an export, to a row for each series and time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from estkit import data
from estkit.data import series
from estkit.errors import UsageError
from estkit.export.rows import Row
from estkit.formats import cells, plain
from estkit.formats.files import Json

_FUTURE_TIMES = "future_times"
_BATCH_STEPS = 50_000


def series_of(rows: Sequence[Row], schema: data.Schema) -> Iterator[pa.RecordBatch]:
    """What `read_typed` would give for a file of these rows."""
    assert schema.forecast
    columns, typed = series.row_schema(schema).features, {}
    readers = {c.name: lambda values, c=c: data.read_values(c, values) for c in columns}
    for name, read in (readers | dict.fromkeys(schema.forecast.series_by, _ids)).items():
        try:
            typed[name] = read([row.get(name) for row in rows])
        except data.BadCell as error:
            raise UsageError(f"rows[{error.row}][{name!r}]: {error.problem}") from None
    return series.examples([pa.record_batch(typed)], schema, "rows", to_score=False)


def rows(
    batch: pa.RecordBatch, schema: data.Schema, predict: Callable[[pa.RecordBatch], list[Json]]
) -> Iterator[Json]:
    """Each series' names, with one of its future times and the outputs for that time."""
    forecast = schema.forecast
    assert forecast
    size = max(_BATCH_STEPS // max(cells.lengths(batch[forecast.time]).max(), forecast.window), 1)
    for start in range(0, len(batch), size):
        part = batch.slice(start, size)
        for index, outputs in enumerate(predict(part)):
            names = {name: part[name][index].as_py() for name in forecast.series_by}
            lists = {forecast.time if k == _FUTURE_TIMES else k: v for k, v in outputs.items()}
            for values in zip(*lists.values(), strict=True):
                yield names | dict(zip(lists, values, strict=True))


def _ids(values: Sequence[object]) -> pa.Array:
    return plain.as_written(plain.from_python(values))

"""Parquet, a few pages at a time however large its row groups are."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from estkit.errors import UsageError, printable
from estkit.formats import frames, streams
from estkit.formats.chunk import Chunk, Source, counted_place

_MOST_ROWS = 2**14
_BATCH_BYTES = 2**24


def read(source: Source) -> Iterator[Chunk]:
    """The rows, in the file's own types."""
    with streams.open_seekable(source.path) as file:
        try:
            # In nanoseconds, Spark's and Hive's times would overflow beyond the year 2262.
            parquet = pyarrow.parquet.ParquetFile(
                file, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            source.set_index(frames.index_of(parquet.schema_arrow))
            source.categories = frames.categories_of(parquet.schema_arrow)
            done = 0
            for index in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(index)
                fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                rows = min(max(fitting, 1), _MOST_ROWS)
                for batch in parquet.iter_batches(rows, [index], use_threads=False):
                    place = functools.partial(counted_place, "row", done)
                    yield Chunk(source, pa.Table.from_batches([batch]), place)
                    done += batch.num_rows
        except (pa.ArrowException, OSError) as error:
            raise UsageError(
                f"{source.name} is a damaged or unfinished Parquet file. Write or copy it again.\n"
                + printable(str(error).partition("\n")[0])
            ) from None

"""TFRecord files of Example or SequenceExample, whose first field is the same on the wire."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError

from estkit.errors import UsageError
from estkit.formats import cells, streams
from estkit.formats.chunk import Chunk, Source, check_names, counted_place

_RECORDS = 1024
_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}

# For the context and for the feature lists, each key with the kind of its values.
_Keys = tuple[tuple[tuple[str, str], ...], ...]


def read(source: Source) -> Iterator[Chunk]:
    """A row for each record, and a column for each feature of its chunk."""
    # A graph of its own lets this run anywhere: eagerly, or while an input_fn is being built.
    graph = tf.Graph()
    with graph.as_default():
        compression = "GZIP" if streams.is_gzipped(source.path) else ""
        dataset = tf.data.TFRecordDataset(source.path, compression).batch(_RECORDS)
        next_records = tf.compat.v1.data.make_one_shot_iterator(dataset).get_next()
        serialized = tf.compat.v1.placeholder(tf.string, [None])

    @functools.lru_cache(maxsize=64)
    def parser(keys: _Keys) -> list[dict[str, tf.RaggedTensor]]:
        specs = [{key: tf.io.RaggedFeature(_DTYPES[kind]) for key, kind in part} for part in keys]
        with graph.as_default():
            return list(tf.io.parse_sequence_example(serialized, *specs)[:2])

    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with contextlib.closing(tf.compat.v1.Session(graph=graph, config=config)) as session:
        done = 0
        while True:
            try:
                records = session.run(next_records)
                keys = _keys(records)
                check_names([key for part in keys for key, _ in part], source.name)
                parts = session.run(parser(keys), {serialized: records}) if any(keys) else []
            except tf.errors.OutOfRangeError:
                return
            except (tf.errors.OpError, DecodeError) as error:
                cause = getattr(error, "message", str(error)).strip().splitlines()
                raise UsageError(
                    f"{source.name} cannot be read after record {done}. It is damaged, holds other "
                    "records than Example or SequenceExample, or changes a feature's type.\n"
                    f"{next((line for line in reversed(cause) if '[[' not in line), '')[:200]}"
                ) from None
            columns = {key: _column(value) for part in parts for key, value in part.items()}
            table = (
                pa.table(columns) if columns else pa.table({"": pa.nulls(len(records))}).select([])
            )
            yield Chunk(
                source, table, functools.partial(counted_place, "record", done), sparse=True
            )
            done += len(records)


def _keys(records: Sequence[bytes]) -> _Keys:
    """The records' keys and types. Parsing their concatenation shows all keys at once."""
    context: dict[str, str | None] = {}
    feature_lists: dict[str, str | None] = {}
    for record in itertools.chain([b"".join(records)], records):
        example = tf.train.SequenceExample.FromString(record)
        for key, feature in example.context.feature.items():
            context[key] = context.get(key) or feature.WhichOneof("kind")
        for key, steps in example.feature_lists.feature_list.items():
            kinds = filter(None, (step.WhichOneof("kind") for step in steps.feature))
            feature_lists[key] = feature_lists.get(key) or next(kinds, None)
        if all(context.values()) and all(feature_lists.values()):
            break  # Otherwise a key was empty in the last record, and another must show its kind.
    return tuple(
        tuple(sorted((key, kind) for key, kind in part.items() if kind))
        for part in (context, feature_lists)
    )


def _column(ragged: Any) -> pa.Array:
    """Every feature is a list; those of one value at most become that value."""
    lengths = np.diff(ragged.row_splits)
    if not isinstance(ragged.values, np.ndarray):
        return cells.nest(_column(ragged.values), lengths)
    items = pa.array(ragged.values, pa.binary() if ragged.values.dtype == object else None)
    if lengths.max(initial=0) > 1:
        return cells.nest(items, lengths)
    return items.take(pa.array(ragged.row_splits[:-1], mask=lengths == 0))

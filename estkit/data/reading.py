"""From files and a schema to validated Arrow batches of a fixed type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import formats, names
from estkit.data.formats.chunk import Chunk, missing_column
from estkit.data.notices import once_over, warn_once
from estkit.data.options import ReadOptions
from estkit.data.schema import Column, Kind, Label, Schema, Task
from estkit.data.values import cells, dates, labels, lists, numbers, strings
from estkit.errors import UsageError, listing
from estkit.files import PathLike

BATCH_ROWS = 4096
_BATCH_BYTES = 2**26


def read_typed(
    pattern: PathLike,
    schema: Schema,
    options: ReadOptions = ReadOptions(),  # noqa: B008  (frozen)
    *,
    labelled: bool = True,
) -> Iterator[pa.RecordBatch]:
    """Streams the rows of a file or glob, in order, as the schema's types.

    Args:
        pattern: A path, or a glob whose files are read in sorted order.
        schema: Names the columns to read and their kinds.
        options: What should not be left to detection.
        labelled: Whether to read the label and the weight too.

    Yields:
        Batches of the features, then the id if the file has it, the weight and the label.

    Raises:
        UsageError: At the first value that does not fit, with its file and line.
    """
    return once_over(_read(pattern, schema, options, labelled))


def _read(
    pattern: PathLike, schema: Schema, options: ReadOptions, labelled: bool
) -> Iterator[pa.RecordBatch]:
    if labelled and schema.label is None:
        raise UsageError("The schema has no label. Name the column to predict with --label.")
    converter = _Converter(schema, options, labelled)
    chunks = formats.read_chunks(pattern, options, _expected(schema, options, labelled))
    yield from _even_batches(map(converter.convert, chunks))
    if absent := converter.never_seen:
        warn_once(f"No row of {pattern} has {listing(sorted(absent))}; read as missing.")


def _expected(schema: Schema, options: ReadOptions, labelled: bool) -> formats.Expected:
    label = schema.label.name if schema.label else None
    given = options.column_names or schema.column_names or ()
    headerless = [given] if given else []
    if given and not labelled:
        for optional in ([label], [label, schema.weight_column]):
            absent = names.match(filter(None, optional), given).values()
            headerless.append(tuple(name for name in given if name not in absent))
    known = given or (*(column.name for column in schema.columns), *filter(None, [label]))
    return formats.Expected(known, tuple(headerless), None if labelled else label or "")


@final
class _Converter:
    def __init__(self, schema: Schema, options: ReadOptions, labelled: bool) -> None:
        self._features = schema.features
        self._options = options
        self._id = schema.id_column
        self._label = schema.label if labelled else None
        self._weight = schema.weight_column if labelled else None
        self._index = labels.ClassIndex(
            self._label.classes if self._label else (), options.label_map
        )
        self._targets = [*filter(None, [self._label and self._label.name, self._weight])]
        self._known = [*(column.name for column in schema.columns), *self._targets]
        self.never_seen = {column.name for column in self._features}

    def convert(self, chunk: Chunk) -> pa.RecordBatch:
        found = names.match(dict.fromkeys([*self._known, *filter(None, [self._id])]), chunk.names)
        features = [column.name for column in self._features]
        self.never_seen -= found.keys()
        may_lack_features = chunk.sparse and (
            len(self.never_seen) < len(features) or not chunk.names
        )
        for name in [*self._targets, *([] if may_lack_features else features)]:
            if name not in found:
                raise missing_column(chunk, name)

        typed = {}
        for column in self._features:
            with chunk.blaming(column.name):
                typed[column.name] = _feature(column, chunk, found.get(column.name))
        if self._id in found:
            ids = chunk.raw(found[self._id])
            typed[self._id] = pc.ascii_trim_whitespace(ids) if ids.type == pa.string() else ids
        if self._weight:
            with chunk.blaming(self._weight):
                typed[self._weight] = read_weights(chunk, found[self._weight])
        if label := self._label:
            with chunk.blaming(label.name):
                typed[label.name] = self._labels(label, chunk, found[label.name], typed)
        if not typed:
            raise UsageError("The schema ignores every column, so there is nothing to read.")
        return pa.RecordBatch.from_pydict(typed)

    def _labels(
        self, label: Label, chunk: Chunk, name: str, typed: dict[str, pa.Array]
    ) -> pa.Array:
        if label.task is Task.REGRESSION:
            return read_targets(chunk, name)
        values, label_map = chunk.values(name), self._options.label_map
        if label.task in (Task.BINARY, Task.MULTICLASS):
            return self._index(labels.single(values, label_map, label.classes))
        spelled = "".join(label.classes)
        candidates = " " if label.task is Task.TAGGING else labels.SEPARATORS + " "
        separator = labels.separator_pattern(
            self._options.label_separator, (c for c in candidates if c not in spelled)
        )
        items, counts = labels.several(values, label_map, separator)
        if label.aligned_with:
            width = next(c.width for c in self._features if c.name == label.aligned_with)
            steps = lists.lengths(typed[label.aligned_with]) // width
            labels.refuse_misaligned(counts, steps, label.aligned_with)
        with lists.blaming_rows(counts):
            return cells.nest(self._index(items), counts)


def _feature(column: Column, chunk: Chunk, name: str | None) -> pa.Array:
    values, source = chunk.values(name), chunk.source
    match column.kind:
        case Kind.NUMBER:
            return numbers.to_numbers(values, source.decimal, chunk.neighbours(name))
        case Kind.CATEGORY:
            return strings.to_categories(values)
        case Kind.DATE:
            return dates.to_dates(values, source.date_order, column.date_order)
        case Kind.TOKENS:
            return lists.to_tokens(values)
        case Kind.NUMERIC_SEQUENCE:
            return lists.to_numeric_sequences(values, column.width)
    return strings.to_text(values)


def read_targets(chunk: Chunk, name: str) -> pa.Array:
    values, source = chunk.values(name), chunk.source
    if source.options.label_map:
        values = strings.replace(strings.spell(values), dict(source.options.label_map))
    targets, words = numbers.parse(values, source.decimal, chunk.neighbours(name))
    cells.refuse(words, values, "is not a number. Correct it, or pass --task multiclass.")
    missing = cells.mask(targets.is_null())
    cells.refuse(missing, values, f"is a missing label. {labels.FILL_IN}")
    numbers.refuse_infinities(targets, values)
    return targets


def read_weights(chunk: Chunk, name: str) -> pa.Array:
    values = chunk.values(name)
    weights, _ = numbers.parse(values, chunk.source.decimal, chunk.neighbours(name))
    weights = weights.cast(pa.float32(), safe=False)
    sound = cells.mask(pc.and_(pc.greater_equal(weights, 0), pc.less(weights, np.inf)))
    cells.refuse(~sound, values, "is not a weight. Give each row a finite number, 0 or more.")
    return weights


def _even_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cuts by rows, so that what follows cannot depend on a file's format or spelling."""
    pending: list[pa.RecordBatch] = []

    def flush() -> pa.RecordBatch:
        columns = zip(*(batch.columns for batch in pending), strict=True)
        joined = pa.record_batch([pa.concat_arrays(c) for c in columns], schema=pending[0].schema)
        pending.clear()
        return joined

    for batch in batches:
        if pending and pending[0].schema != batch.schema:  # Ids keep each file's own type.
            yield flush()
        while len(batch):
            room = BATCH_ROWS - sum(map(len, pending))
            pending.append(batch[:room])
            if len(batch) >= room or sum(each.nbytes for each in pending) > _BATCH_BYTES:
                yield flush()
            batch = batch.slice(min(room, len(batch)))
    if pending:
        yield flush()

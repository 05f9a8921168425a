"""JSON Lines. Arrow parses each block; Python's parser takes over a block that Arrow declines."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from estkit.errors import UsageError
from estkit.formats import cells, limits, plain, streams
from estkit.formats.chunk import Chunk, Source, check_names, flat_names
from estkit.formats.objects import ObjectReader

# Arrow can crash on a line that is not an object and on very deep nesting, misplaces the values of
# a list that starts with null, and rounds integers beyond 64 bits.
_NOT_FOR_ARROW = (
    r'(^|\n)[ \t]*[^{\s]|([\[{]\s*("[^"]*"\s*:\s*)?){20}|\[\s*null|:\s*-?\d{19,}\s*[,}]'
)
_KEY = re.compile(r'[{,]\s*"([^"\n]{0,200})"\s*:')
_MOST_CELLS = 2**22

# Lines of objects, and from the index of an object among them to its place in the file.
Block: TypeAlias = tuple[str, Callable[[int], str]]


def read(source: Source, blocks: streams.Blocks) -> Iterator[Chunk]:
    """A row for each object, and a column for each key of its chunk."""
    placed = ((text, functools.partial(_place, first, text)) for first, text in blocks)
    return read_blocks(source, placed)


def read_blocks(source: Source, blocks: Iterable[Block]) -> Iterator[Chunk]:
    """As `read`, for lines that need not be those of the file."""
    keys_counted, dates = False, dict[str, pa.DataType]()
    inputs = source.expected.inputs
    objects = ObjectReader(inputs, source.expected.names if inputs else ())
    for block in blocks:
        if _is_too_sparse(block[0]) and not keys_counted:
            _refuse_many_keys(source)
            keys_counted = True
        for text, place in _parts(*block) if keys_counted else [block]:
            if text.strip():
                table = _parse_with_arrow(text.encode(errors="replace"), dates)
                if table is None or not objects.keeps(flat_names(table)):
                    table = _parse_with_python(source.name, text, place, objects)
                yield Chunk(source, table, place, sparse=True)


def _is_too_sparse(text: str) -> bool:
    """Whether the rows have so many different keys that a table of them would be too large."""
    sample = "".join(text[start : start + 2**9] for start in range(0, len(text), 2**14))
    if len(text) > 2**17 and len(set(_KEY.findall(sample))) < 40:
        return False
    return len(set(_KEY.findall(text))) * text.count("\n") > _MOST_CELLS


def _parts(text: str, place: Callable[[int], str]) -> Iterator[Block]:
    middle = text.rfind("\n", 0, len(text) // 2) + 1 or text.find("\n") + 1
    if middle < len(text) and _is_too_sparse(text):
        before = len(streams.numbered_lines(1, text[:middle]))
        yield from _parts(text[:middle], place)
        yield from _parts(text[middle:], lambda row: place(before + row))
    else:
        yield text, place


def _refuse_many_keys(source: Source) -> None:
    keys: set[str] = set()
    for text in streams.decoded(source.path, source.options.encoding):
        keys.update(_KEY.findall(text))
        if len(keys) > limits.COLUMNS:
            raise UsageError(
                f"{source.name} has more than {limits.COLUMNS:,} different keys, which is the "
                'limit for columns. If keys are data, make them values: {"key": "a", "value": 1}.'
            )


def _place(first: int, text: str, row: int) -> str:
    lines = streams.numbered_lines(first, text)
    return f"line {lines[min(row, len(lines) - 1)][0]}"


def _parse_with_arrow(data: bytes, dates: dict[str, pa.DataType]) -> pa.Table | None:
    """`dates` remembers the columns that Arrow took for times, so later blocks are parsed once."""
    if cells.matches(pa.array([data]), _NOT_FOR_ARROW)[0]:
        return None

    def parse(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    try:
        table = parse(pa.schema(dates) if dates else None)
        dates |= {f.name: pa.string() for f in table.schema if pa.types.is_timestamp(f.type)}
        as_written = pa.schema(list(_without_timestamps(pa.struct(list(table.schema)))))
        table = table if as_written == table.schema else parse(as_written)
        table.validate(full=True)
    except pa.ArrowException:
        dates.clear()
        return None
    # One fraction in a column makes floats of its integers, and large ones lose digits.
    floats = (column for column in table.flatten().columns if column.type == pa.float64())
    if any((pc.max(pc.abs(column)).as_py() or 0) >= 2**53 for column in floats):
        return None
    return table if table.num_columns else None


def _without_timestamps(type_: pa.DataType) -> pa.DataType:
    """Arrow turns strings that look like dates into UTC times, which loses their spelling."""
    if pa.types.is_list(type_):
        return pa.list_(_without_timestamps(type_.value_type))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, _without_timestamps(field.type)) for field in type_])
    return pa.string() if pa.types.is_timestamp(type_) else type_


def _parse_with_python(
    path: str, text: str, place: Callable[[int], str], objects: ObjectReader
) -> pa.Table:
    rows = []
    for index, (_, line) in enumerate(streams.numbered_lines(1, text)):
        try:
            row = json.loads(line)
            if not isinstance(row, dict):
                raise ValueError("not an object")
            rows.append(objects.row(row))
        except cells.BadCell as error:
            raise UsageError(f"{path}, {place(index)} {error.problem}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"{path}, {place(index)} is not a JSON object "
                f"({getattr(error, 'msg', error)}): {cells.show(line)}\n"
                'Write one whole object, such as {"a": 1}, on each line, or make the file one '
                "array of objects. `jq .data` takes such an array out of the key 'data'."
            ) from None
    names = list({name: None for row in rows for name in row})
    check_names(names, path)
    try:
        columns = [plain.from_python([row.get(name) for row in rows]) for name in names]
    except RecursionError:
        raise UsageError(f"{path} has lists nested too deeply to read.") from None
    if not columns:  # Objects with no keys are still rows.
        return pa.table({"": pa.nulls(len(rows))}).select([])
    return pa.table(columns, names)

"""Predictions as Arrow batches, all of one schema."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa

from estkit import data
from estkit.errors import UsageError
from estkit.formats.files import Json

# The columns that are copied from the data, and a row of `predict` for each of their rows.
Part = tuple[dict[str, pa.Array], list[Json]]


def batches(parts: Iterable[Part], label: data.Label, where: str) -> Iterator[pa.RecordBatch]:
    """The first part decides the types that `label` does not. With no parts there is no row."""
    schema = None
    for copied, rows in parts:
        outputs = _outputs(rows, label)
        # A class may have any name, and so may the id.
        given = {key + "_id" * (key in outputs): column for key, column in copied.items()}
        columns = given | outputs
        if schema is None:
            types = {key: _settled(column.type) for key, column in columns.items()}
            schema = pa.schema(types)
        if late := [key for key in columns if key not in schema.names]:
            raise _uneven(where, late[0], "is absent at first")
        absent = pa.nulls(len(rows))
        arrays = [_conformed(columns.get(field.name, absent), field, where) for field in schema]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
    if schema is None:
        yield pa.record_batch(_outputs([], label))


def _outputs(rows: list[Json], label: data.Label) -> dict[str, pa.Array]:
    """A task of the user's own may have any outputs, whose types Arrow infers."""
    usual = ["prediction", *["probabilities"] * bool(label.classes)]
    per_step, columns = label.aligned_with is not None, {}
    for key in rows[0] if rows else usual:
        values = [row[key] for row in rows]
        if key == "probabilities" and label.classes and _are_by_class(values, per_step):
            kind = pa.list_(pa.float64()) if per_step else pa.float64()
            for name in label.classes:
                own = [[s[name] for s in each] if per_step else each[name] for each in values]
                columns[f"probability_{name}"] = pa.array(own, kind)
            continue
        column = pa.array(values)
        if key == "prediction" and _settled(column.type) != column.type:
            column = column.cast(_prediction_type(label))
        columns[key] = column
    return columns


def _are_by_class(values: list[object], per_step: bool) -> bool:
    return all(isinstance(each, list if per_step else dict) for each in values[:1])


def _prediction_type(label: data.Label) -> pa.DataType:
    if not label.classes:
        return pa.float64()
    kind = pa.int64() if label.integer else pa.string()
    is_list = label.aligned_with is not None or label.task is data.Task.MULTILABEL
    return pa.list_(kind) if is_list else kind


def _settled(kind: pa.DataType) -> pa.DataType:
    """Text, where no value has shown a type."""
    if pa.types.is_list(kind):
        return pa.list_(_settled(kind.value_type))
    return pa.string() if pa.types.is_null(kind) else kind


def _conformed(column: pa.Array, field: pa.Field, where: str) -> pa.Array:
    """Any id can be written as text, but no text as a number: 007 would lose its zeros."""
    if column.type == field.type or column.null_count == len(column):
        return column if column.type == field.type else pa.nulls(len(column), field.type)
    if field.type not in (pa.string(), _settled(column.type)):
        raise _uneven(where, field.name, f"is {field.type} at first, and {column.type} later")
    return column.cast(field.type)


def _uneven(where: str, key: str, problem: str) -> UsageError:
    return UsageError(
        f"In {where}, {key!r} {problem}, and a table's column has one type throughout. "
        "Make the rows alike, or write JSON Lines."
    )

"""What the conversions share: their error, and small moves between Arrow and NumPy."""

from __future__ import annotations

from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@final
class BadCell(Exception):
    """A value that cannot be converted. Whoever knows the file adds its name and the line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.problem = problem


def mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans as NumPy's, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(strings, pattern))


def blank_out(values: pa.Array, where: pa.Array | np.ndarray) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, values.type), values)


def show(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def refuse(bad: np.ndarray, values: pa.Array, problem: str) -> None:
    """Raises for the first of the `bad` values, with `problem` to finish the sentence."""
    if bad.any():
        row = int(bad.argmax())
        raise BadCell(row, f"{show(values[row].as_py())} {problem}")


def is_number(type_: pa.DataType) -> bool:
    return pa.types.is_integer(type_) or pa.types.is_floating(type_)


def plain(values: pa.Array) -> pa.Array:
    """Reduces Arrow's many types to strings, numbers, booleans and lists, where it can."""
    type_, types = values.type, pa.types
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    if types.is_dictionary(type_):
        return plain(values.dictionary_decode())
    if types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        return nest(plain(values.flatten()), lengths, null=values.is_null())
    if types.is_decimal(type_):
        return values.cast(pa.string()).cast(pa.float64())
    if types.is_float16(type_):
        return values.cast(pa.float32())
    if types.is_duration(type_):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[type_.unit]
        return pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if types.is_timestamp(type_):
        local = pc.local_timestamp(values) if type_.tz else values
        return pc.floor_temporal(local, unit="second").cast(pa.timestamp("s")).cast(pa.string())
    if is_number(type_) or types.is_boolean(type_) or types.is_nested(type_):
        return values
    try:
        return values.cast(pa.string())
    except pa.ArrowException:  # Bytes that are not text, such as images.
        return values


def is_readable(type_: pa.DataType) -> bool:
    """Whether a `plain` type is a value, a list of values or a list of such lists."""
    for _ in range(2):
        type_ = type_.value_type if pa.types.is_list(type_) else type_
    return is_number(type_) or type_ in (pa.string(), pa.bool_())


def nest(items: pa.Array, lengths: np.ndarray, null: pa.Array | None = None) -> pa.Array:
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=null)

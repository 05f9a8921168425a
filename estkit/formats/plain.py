"""Reduces the many types of Arrow and of Python to strings, numbers, booleans and lists."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import json
import re
import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.errors import UsageError
from estkit.formats import cells, zones

_NONE = type(None)
_ARROW_INFERS = [
    {*types, _NONE} for types in ([str], [int, float], [bool], [np.float32], [datetime.timedelta])
]
_NOT_TEXT = b"\xff"
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def from_arrow(values: pa.Array) -> pa.Array:
    """An array that `cells.is_readable`, unless it holds maps, objects or binary data."""
    type_, types = values.type, pa.types
    if isinstance(values, pa.ExtensionArray):
        is_uuid = type_.extension_name == "arrow.uuid"
        return _uuids(values.storage) if is_uuid else from_arrow(values.storage)
    if types.is_dictionary(type_):
        return from_arrow(values.dictionary).take(values.indices)
    if types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_):
        return cells.nest(from_arrow(values.flatten()), cells.lengths(values), values.is_null())
    if types.is_decimal(type_):
        return _decimals(values.cast(pa.string()))
    if types.is_float16(type_):
        return values.cast(pa.float32())
    if types.is_duration(type_):
        per_second = float(_PER_SECOND[type_.unit])
        return pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    if cells.is_number(type_) or types.is_boolean(type_) or types.is_nested(type_):
        return values
    try:
        if types.is_timestamp(type_):
            return _times(values)
        return values.cast(pa.string())
    except (pa.ArrowException, UsageError):
        return values  # Bytes that are not text, such as images; an unknown time zone.


def as_written(ids: pa.Array) -> pa.Array:
    """Ids with all their digits, as numbers or strings."""
    if pa.types.is_decimal(ids.type):
        return ids.cast(pa.string())
    if pa.types.is_timestamp(ids.type):
        with contextlib.suppress(pa.ArrowException, UsageError):
            return pc.replace_substring_regex(_times(ids), r"\[.*", "")
    ids = from_arrow(ids)
    if ids.type == pa.binary(16):  # Arrow knows Parquet's UUIDs only from release 21.
        return _uuids(ids)
    if pa.types.is_primitive(ids.type) or pa.types.is_nested(ids.type):
        return ids.flatten()[0] if ids.type == cells.MIXED else ids
    if ids.type != pa.string():
        return pa.array([each and each.hex() for each in ids.to_pylist()], pa.string())
    return pc.ascii_trim_whitespace(ids)


def _uuids(values: pa.Array) -> pa.Array:
    return pa.array([each and str(uuid.UUID(bytes=each)) for each in values.to_pylist()], "str")


def _decimals(digits: pa.Array) -> pa.Array:
    numbers = digits.cast(pa.float64())
    exact = pc.replace_substring_regex(digits, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    small = pc.less(pc.abs(numbers), 1)  # These may have an exponent.
    return cells.mixed(pc.if_else(small, cells.floats_as_text(numbers), exact), numbers)


def _times(times: pa.Array) -> pa.Array:
    """As 2024-01-31 14:30:00.250+01:00[Europe/Berlin], less the parts that a time lacks."""
    name, naive = times.type.tz, pa.timestamp(times.type.unit)
    if not name:
        return pc.replace_substring_regex(times.cast(pa.string()), r"\.0+$", "")
    starts, offsets = zones.changes(name)
    utc = times.cast(naive).cast(pa.int64()).fill_null(0).to_numpy()
    per_minute = 60 * _PER_SECOND[naive.unit]
    index = np.searchsorted(starts, utc // per_minute, side="right")
    clock = pa.array(utc + offsets[index] * per_minute, naive, mask=cells.mask(times.is_null()))
    region = f"[{name}]" * ("/" in name)
    endings = pa.array([zones.name_of(offset) + region for offset in offsets])
    return pc.binary_join_element_wise(_times(clock), endings.take(index), "")


def _numpy_time(time: np.datetime64) -> str:
    time = time.astype(np.promote_types(time.dtype, "M8[s]"))
    return re.sub(r"\.0+$", "", str(time).replace("T", " "))


def as_unicode(text: str) -> str:
    """With U+FFFD for half of a surrogate pair, which JSON can hold and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def from_python(values: Sequence[object]) -> pa.Array:
    """Values as Python, NumPy and pandas hold them, as an array that `from_arrow` takes."""
    if (array := _of_one_type(values)) is not None:
        return array
    values = [simplified(value) for value in values]
    if (array := _of_one_type(values)) is not None:
        return array
    absent = pa.array([value is None for value in values])
    if len(lists := [value for value in values if isinstance(value, list)]) == absent.false_count:
        lengths = np.array([len(value) if isinstance(value, list) else 0 for value in values])
        return cells.nest(from_python([item for each in lists for item in each]), lengths, absent)
    if sum(isinstance(value, dict) for value in values) == absent.false_count:
        records = [value if isinstance(value, dict) else {} for value in values]
        keys = list({key: None for record in records for key in record})
        fields = [from_python([record.get(key) for record in records]) for key in keys]
        if fields:
            return pa.StructArray.from_arrays(fields, list(map(str, keys)), mask=absent)
    if any(isinstance(value, bytes) for value in values):
        return pa.array([value if isinstance(value, bytes) else None for value in values])
    return _mixed(values)


def _of_one_type(values: Sequence[object]) -> pa.Array | None:
    types = set(map(type, values))
    if any(types <= each for each in _ARROW_INFERS):
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    return None


def simplified(value: object) -> object:
    """None, a string, a number, a list or a dict; or bytes, for what cannot be read."""
    match value:
        case None | bool():
            return value
        case np.datetime64():
            return None if np.isnat(value) else _numpy_time(value)
        case np.timedelta64():
            return simplified(value / np.timedelta64(1, "s"))
        case str():
            return as_unicode(value)
        case float():
            return float(value) if value == value else None
        case int():
            return int(value)
        case decimal.Decimal():
            return None if value.is_nan() else value
        case bytes() | bytearray():
            with contextlib.suppress(UnicodeError):
                return value.decode()
            return bytes(value)
        case list() | dict():
            return value
        case tuple():
            return list(value)
        case set() | frozenset():
            return sorted(value, key=str)
        case np.generic() | np.ndarray():
            return simplified(value.tolist())
        case _ if type(value).__name__ in ("NAType", "NaTType"):
            return None
        case datetime.datetime():
            return value.isoformat(" ")
        case datetime.timedelta():
            return value.total_seconds()
        case datetime.date() | datetime.time() | uuid.UUID():
            return str(value)
        case _ if type(value).__name__ in ("Period", "Interval"):
            return str(value)
    return _NOT_TEXT


def _mixed(values: Sequence[object]) -> pa.Array:
    def text(value: object) -> str | None:
        if isinstance(value, list | dict | bool):
            return json.dumps(value, default=lambda item: _as_json(simplified(item)))
        if isinstance(value, decimal.Decimal):
            return f"{value:f}"
        return None if value is None else str(value)

    texts = pa.array(map(text, values), pa.string())
    typed = np.array([isinstance(value, int | float | decimal.Decimal) for value in values])
    if not typed.any():
        return texts
    digits = cells.replace(cells.blank_out(texts, ~typed), {"true": "1", "false": "0"})
    formatted, numbers = _decimals(digits).flatten()
    booleans = np.array([isinstance(value, bool) for value in values])
    return cells.mixed(pc.if_else(typed & ~booleans, formatted, texts), numbers)


def _as_json(value: object) -> object:
    return str(value) if isinstance(value, bytes | decimal.Decimal) else value

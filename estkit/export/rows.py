"""Rows of Python values in, checked and padded arrays out."""

from __future__ import annotations

import datetime
import decimal
import difflib
import functools
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa

from estkit.data import BadCell, Column, Kind, read_values
from estkit.errors import UsageError, listing
from estkit.formats.arrays import pad_arrays, padding_value
from estkit.formats.objects import ObjectReader
from estkit.formats.sources import Frame

Row = Mapping[str, Any]
Shape = tuple[int | None, ...]

Convert = Callable[[Any], Any]

_TEXT = Column("value", Kind.TEXT)


class Field:
    """One named input. `shape` is that of one row's value, or None if any rank will do."""

    def __init__(self, name: str, dtype: Any, shape: Shape | None) -> None:
        self.name, self.dtype, self.shape = name, np.dtype(dtype), shape
        self._convert = _converter(self.dtype)

    def batch(self, rows: Sequence[Row], first_index: int) -> np.ndarray:
        """The rows' values, padded to the longest."""
        return self.stacked(self.parts(rows, first_index))

    def parts(self, rows: Sequence[Row], first_index: int) -> list[Any]:
        """Each row's value: an element, or an array."""
        shape = self.shape
        if shape is None:
            shape = (None,) * max(_depth(row.get(self.name)) for row in rows)
        convert = functools.partial(self._array, shape=shape) if shape else self._convert
        return [self.read(row, index, convert) for index, row in enumerate(rows, first_index)]

    def stacked(self, parts: list[Any]) -> np.ndarray:
        """What `parts` gave, padded to the longest."""
        return self._stacked(parts, self.shape or (None,) * np.ndim(parts[0] if parts else 0))

    def checked(self, batch: Any) -> np.ndarray:
        """A padded batch in this input's type."""
        array = np.asarray(batch)
        is_text = self.dtype == object
        holds_text = array.dtype.kind in "OSU"
        if not (holds_text if is_text else np.can_cast(array.dtype, self.dtype, "same_kind")):
            takes = "strings" if is_text else self.dtype
            raise UsageError(f"arrays[{self.name!r}] holds {array.dtype}; the model takes {takes}.")
        expected = (None,) * max(array.ndim, 1) if self.shape is None else (None, *self.shape)
        sizes = zip(expected, array.shape, strict=False)
        if array.ndim != len(expected) or any(size not in (None, found) for size, found in sizes):
            raise UsageError(
                f"arrays[{self.name!r}] has shape {array.shape}; the model takes {expected}."
            )
        converted = np.ascontiguousarray(array, self.dtype)
        if self.dtype.kind in "iu" and (wrapped := array[converted != array]).size:
            raise UsageError(f"arrays[{self.name!r}] holds {wrapped[0]}, outside {self.dtype}.")
        return converted

    def read(self, row: Row, index: int, convert: Convert) -> Any:
        """The row's value through `convert`, whose complaints are reported with their place."""
        value = row.get(self.name)
        try:
            return convert(value)
        except _Mismatch as mismatch:
            raise UsageError(
                f"rows[{index}][{self.name!r}] is {reprlib.repr(value)}, "
                f"where the model takes {mismatch}."
            ) from None

    def flattened(self, value: Any) -> list[Any]:
        """The elements of a value of any rank; none for a missing value."""
        if _is_missing(value):
            return []
        return self._array(value, (None,) * max(_depth(value), 1)).ravel().tolist()

    def steps(self, value: Any) -> list[list[Any]]:
        """The elements of each step of a sequence."""
        if _is_missing(value):
            return []
        if not _is_list(value):
            raise _Mismatch("a list")
        return [self.flattened(step) for step in value]

    def _array(self, value: Any, shape: Shape) -> np.ndarray:
        if _is_missing(value):
            return np.full([size or 0 for size in shape], padding_value(self.dtype), self.dtype)
        size = shape[0]
        if not _is_list(value) and (size == 1 or self.shape is None):
            value = [value]
        if not _is_list(value) or size not in (None, len(value)):
            raise _Mismatch("a list" if size is None else f"a list of {size}")
        if len(shape) == 1:
            return np.array(list(map(self._convert, value)), self.dtype)
        return self._stacked([self._array(part, shape[1:]) for part in value], shape[1:])

    def _stacked(self, parts: list[Any], shape: Shape) -> np.ndarray:
        if parts and None not in shape:
            return np.array(parts, self.dtype)
        return pad_arrays(parts, [size or 0 for size in shape], self.dtype)


def is_frame(rows: object) -> TypeGuard[Frame]:
    return hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")


def as_rows(rows: Any) -> list[Row]:
    """The rows of a frame, or of a list that may hold pandas' Series in place of dicts."""
    if isinstance(rows, Mapping):
        raise UsageError("predict takes a list of rows, not a dict. For one row, pass [row].")
    if is_frame(rows):
        return pa.table(rows).to_pylist()
    return [row.to_dict() if hasattr(row, "to_dict") else row for row in rows]


class RowReader:
    """Reads rows' keys as a JSON Lines file's are read. `others` are known, and are no inputs."""

    def __init__(self, inputs: Collection[str], others: Collection[str] = ()) -> None:
        self._inputs, self._known = frozenset(inputs), frozenset([*inputs, *others])
        self._objects = ObjectReader(inputs, others)

    def read(self, rows: Sequence[Row], first_index: int = 0) -> list[Row]:
        """Extra keys are ignored, unless they look meant for an input that the row lacks."""
        return [self._row(row, f"rows[{index}]") for index, row in enumerate(rows, first_index)]

    def _row(self, row: Row, place: str) -> Row:
        names = self._inputs
        if not isinstance(row, Mapping):
            raise UsageError(
                f"{place} is {reprlib.repr(row)}, not a dict. "
                f"Pass a list of dicts with the keys {listing(sorted(names))}."
            )
        if row.keys() <= names and dict not in map(type, row.values()):
            return row
        try:
            row = self._objects.row(row)
        except BadCell as error:
            raise UsageError(f"{place} {error.problem}") from None
        except RecursionError:
            raise UsageError(f"{place} is nested too deeply.") from None
        absent = names.difference(row)
        for key in row.keys() - self._known if absent else ():
            if meant := _lookalike(key, absent):
                raise UsageError(
                    f"{place} has the key {key!r} and lacks {meant!r}. Rename the key, "
                    f"or set {meant!r} to None if its value is missing."
                )
        if row and absent == names and self._known.isdisjoint(row):
            raise UsageError(
                f"{place} has the keys {listing(row)}, and the model takes none of them. "
                f"Its inputs are {listing(sorted(names), 30)}."
            )
        return row


@functools.lru_cache(maxsize=1024)
def _lookalike(key: str, names: frozenset[str]) -> str | None:
    by_letters = {_letters(name): name for name in sorted(names)}
    letters = _letters(key)
    near = difflib.get_close_matches(letters, by_letters, n=1, cutoff=0.75)
    shuffled = [name for name in by_letters if sorted(name) == sorted(letters)]
    return next((by_letters[match] for match in near + shuffled), None)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if _is_list(value) else 0


class _Mismatch(Exception):
    """A value does not suit its input. The argument says what the input takes."""


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | decimal.Decimal):
        return math.isnan(value)
    if isinstance(value, np.datetime64):
        return bool(np.isnat(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' two


def _converter(dtype: np.dtype[Any]) -> Convert:
    """A function from one value to one element. A missing value gives the padding."""
    convert: Convert
    if dtype.kind in "Ob":
        convert = _text if dtype.kind == "O" else _flag
    else:
        convert = (
            _real(float(np.finfo(dtype).max)) if dtype.kind == "f" else _whole(np.iinfo(dtype))
        )
    padding = padding_value(dtype)
    return lambda value: padding if _is_missing(value) else convert(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, float | int | np.bool_ | decimal.Decimal | numbers.Real)


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise _Mismatch("valid Unicode text") from None
    if isinstance(value, bytes):
        return value
    if not (_is_number(value) or isinstance(value, datetime.date | np.datetime64)):
        raise _Mismatch("a string")
    return _as_text(value)


@functools.lru_cache(maxsize=4096, typed=True)
def _as_text(value: object) -> bytes:
    """The value as a file's reader would give it. Integers skip that slow step."""
    try:
        text = str(value) if type(value) is int else read_values(_TEXT, [value])[0].as_py()
    except BadCell:
        raise _Mismatch("a string") from None
    return text.encode()


def _flag(value: Any) -> bool:
    if not (_is_number(value) and value in (0, 1)):
        raise _Mismatch("True or False")
    return bool(value)


def _real(largest: float) -> Convert:
    def convert(value: Any) -> float:
        if type(value) is not float and not _is_number(value):
            raise _Mismatch("a number")
        if largest < abs(value) < math.inf:
            raise _Mismatch(f"a number no larger than {largest:.3g}")
        return float(value)

    return convert


def _whole(limits: np.iinfo[Any]) -> Convert:
    low, high = limits.min, limits.max

    def convert(value: Any) -> int:
        if not (_is_number(value) and value % 1 == 0):
            raise _Mismatch("a whole number")
        if not low <= int(value) <= high:
            raise _Mismatch(f"a whole number from {low} to {high}")
        return int(value)

    return convert

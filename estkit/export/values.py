"""Plain Python values, checked and converted for an input of a given type."""

from __future__ import annotations

import datetime
import decimal
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, final

import numpy as np

from estkit.data import BadCell, Column, Kind, read_values
from estkit.formats.arrays import padding_value

Converter = Callable[[Any], Any]

_TEXT = Column("value", Kind.TEXT)


@final
class Mismatch(Exception):
    """A value does not suit its input. The argument says what the input takes."""


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | decimal.Decimal):
        return math.isnan(value)
    if isinstance(value, np.datetime64):
        return bool(np.isnat(value))
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' two


def converter(dtype: np.dtype[Any]) -> Converter:
    """A function from one value to one element. A missing value gives the padding."""
    convert: Converter
    if dtype.kind in "Ob":
        convert = _text if dtype.kind == "O" else _flag
    else:
        convert = (
            _real(float(np.finfo(dtype).max)) if dtype.kind == "f" else _whole(np.iinfo(dtype))
        )
    padding = padding_value(dtype)
    return lambda value: padding if is_missing(value) else convert(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, float | int | np.bool_ | decimal.Decimal | numbers.Real)


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise Mismatch("valid Unicode text") from None
    if isinstance(value, bytes):
        return value
    if not (_is_number(value) or isinstance(value, datetime.date | np.datetime64)):
        raise Mismatch("a string")
    return _as_text(value)


@functools.lru_cache(maxsize=4096, typed=True)
def _as_text(value: object) -> bytes:
    """The value as a file's reader would give it. Integers skip that slow step."""
    try:
        text = str(value) if type(value) is int else read_values(_TEXT, [value])[0].as_py()
    except BadCell:
        raise Mismatch("a string") from None
    return text.encode()


def _flag(value: Any) -> bool:
    if not (_is_number(value) and value in (0, 1)):
        raise Mismatch("True or False")
    return bool(value)


def _real(largest: float) -> Converter:
    def convert(value: Any) -> float:
        if type(value) is not float and not _is_number(value):
            raise Mismatch("a number")
        if largest < abs(value) < math.inf:
            raise Mismatch(f"a number no larger than {largest:.3g}")
        return float(value)

    return convert


def _whole(limits: np.iinfo[Any]) -> Converter:
    low, high = limits.min, limits.max

    def convert(value: Any) -> int:
        if not (_is_number(value) and value % 1 == 0):
            raise Mismatch("a whole number")
        if not low <= int(value) <= high:
            raise Mismatch(f"a whole number from {low} to {high}")
        return int(value)

    return convert

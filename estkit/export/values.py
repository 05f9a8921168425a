"""Plain Python values, checked and converted for an input of a given type."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, final

import numpy as np

from estkit.padding import padding_value

Converter = Callable[[Any], Any]


@final
class Mismatch(Exception):
    """A value does not suit its input. The argument says what the input takes."""


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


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
    return isinstance(value, float | int | np.bool_ | numbers.Real)


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise Mismatch("valid Unicode text") from None
    if isinstance(value, bytes):
        return value
    if isinstance(value, bool | np.bool_):
        return b"true" if value else b"false"
    if not _is_number(value):
        raise Mismatch("a string")
    return str(int(value) if value % 1 == 0 else value).encode()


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

"""What the conversions share: their error, and small moves between Arrow and NumPy."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Values as text, each with its number if it came as one. The number 2.125 among strings must not
# be read by their decimal mark, and a decimal has more digits than a float.
MIXED = pa.struct([("as text", pa.string()), ("as number", pa.float64())])

# From some of a column's text to its decimal mark or its date order. None if nothing tells.
Choose: TypeAlias = Callable[[pa.Array], str | None]


class Evidence(NamedTuple):
    """What some text says about a choice between two ways of reading it."""

    shown: str | None = None
    ambiguous: bool = False  # Some value reads both ways, with different results.
    guess: str | None = None  # The way to take if nothing else tells.
    weak: bool = False  # What is shown holds for this column, and says nothing of others.


class BadCell(Exception):
    """A value that cannot be read. Whoever knows where it came from reports it.

    Attributes:
        row: Its position among the values, from 0.
        problem: The value, what is wrong with it, and the fix.
    """

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row
        self.problem = problem


def mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans as NumPy's, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(strings: pa.Array, pattern: str) -> np.ndarray:
    """Which strings hold an RE2 pattern. A null does not."""
    return mask(pc.match_substring_regex(strings, pattern))


def may_contain(strings: pa.Array, *parts: bytes) -> bool:
    """False only if no string holds any of `parts`. Far quicker than a search string by string."""
    characters = bytes(strings.buffers()[2] or b"")
    return any(part in characters for part in parts)


def blank_out(values: pa.Array, where: pa.Array | np.ndarray) -> pa.Array:
    """The values, with null at the flagged places."""
    return pc.if_else(where, pa.scalar(None, values.type), values)


def without(strings: pa.Array, markers: Iterable[str]) -> pa.Array:
    """With null in place of the markers."""
    marked = pc.is_in(strings, pa.array(markers, pa.string()))
    return blank_out(strings, marked) if marked.true_count else strings


def replace(strings: pa.Array, mapping: Mapping[str, str]) -> pa.Array:
    """Replaces the values that are keys of `mapping`."""
    if not mapping:
        return strings
    positions = pc.index_in(strings, pa.array(list(mapping), pa.string()))
    if positions.null_count == len(strings):
        return strings
    return pc.coalesce(pa.array(list(mapping.values())).take(positions), strings)


def floats_as_text(values: pa.Array) -> pa.Array:
    """With null for NaN, and no decimals where there are none: 3.0 is "3"."""
    values = blank_out(values, pc.is_nan(values))
    whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
    integers = blank_out(values, pc.invert(whole)).cast(pa.int64(), safe=False)
    return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))


def tally(values: pa.Array) -> dict[str, int]:
    """How often each value occurs."""
    return dict(zip(*(part.to_pylist() for part in pc.value_counts(values).flatten()), strict=True))


def show(value: object) -> str:
    """A value for a message: quoted, escaped and short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def refuse(bad: np.ndarray, values: pa.Array, problem: str) -> None:
    """Raises for the first of the `bad` values, with `problem` to finish the sentence."""
    if bad.any():
        row = int(bad.argmax())
        values = values.flatten()[0] if values.type == MIXED else values
        raise BadCell(row, f"{show(values[row].as_py())} {problem}")


def type_name(type_: pa.DataType) -> str:
    """A type that cannot be read, for a message. Python's objects arrive as binary data."""
    return "binary data or objects" if type_ == pa.binary() else str(type_)[:40]


def is_number(type_: pa.DataType) -> bool:
    """Whether a type is one of integers or of floats."""
    return pa.types.is_integer(type_) or pa.types.is_floating(type_)


def is_readable(type_: pa.DataType) -> bool:
    """Whether a plain type is a value, a list of values or a list of such lists."""
    for _ in range(2):
        type_ = type_.value_type if pa.types.is_list(type_) else type_
    return is_number(type_) or type_ in (pa.string(), pa.bool_(), MIXED)


def mixed(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """An array of the type `MIXED`."""
    return pa.StructArray.from_arrays([text, numbers], fields=list(MIXED), mask=text.is_null())


def untyped(values: pa.Array) -> pa.Array:
    """The values that came as text, with null for the others."""
    if values.type == MIXED:
        text, numbers = values.flatten()
        return blank_out(text, numbers.is_valid())
    return values if values.type == pa.string() else pa.nulls(len(values), pa.string())


def nest(items: pa.Array, lengths: np.ndarray, null: pa.Array | None = None) -> pa.Array:
    """Cuts items into lists of these lengths."""
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=null)


def lengths(lists: pa.Array) -> np.ndarray:
    """The length of each list, with 0 for null."""
    return pc.list_value_length(lists).fill_null(0).to_numpy()


@contextlib.contextmanager
def items_of_lists(counts: np.ndarray) -> Iterator[None]:
    """Turns the position of a bad item into that of its list."""
    try:
        yield
    except BadCell as error:
        error.row = int(np.searchsorted(np.cumsum(counts), error.row, side="right"))
        raise

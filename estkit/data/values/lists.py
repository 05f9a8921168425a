"""Token lists and numeric sequences, whether typed or written in a cell."""

from __future__ import annotations

import ast
import contextlib
import json
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import limits
from estkit.data.values import cells, numbers, strings

# The start of a JSON or Python list, and not of text such as "[deleted]".
WRITTEN_LIST = r"""(?s)^\[\s*(["'\[\d.-].*|null.*|NaN.*)?\]$"""


def from_python(values: Sequence[Any]) -> pa.Array:
    """Decoded JSON as one Arrow array. Values of mixed types are all written as text."""
    try:
        array = pa.array(values)
        has_booleans = any(isinstance(value, bool) for value in values)
        if not has_booleans or array.type == pa.bool_():
            return array
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    if all(value is None or isinstance(value, list) for value in values):
        items = from_python([item for value in values for item in value or ()])
        lengths = np.array([len(value or ()) for value in values], np.int64)
        return cells.nest(items, lengths, null=pa.array([value is None for value in values]))
    texts = (v if v is None or isinstance(v, str) else json.dumps(v, default=str) for v in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def decode(cell: str | None) -> list[Any] | None:
    """The list that a cell spells in JSON, or as pandas writes one; else None."""
    if cell is None or not cell.startswith("["):
        return None
    try:
        value = json.loads(cell)
    except RecursionError:
        return None
    except ValueError:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                value = ast.literal_eval(cell)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None
    return value if isinstance(value, list) else None


def are_written(text: pa.Array) -> bool:
    """Whether most of a column's first cells spell lists."""
    first = text[:1000].drop_null()[:50]
    candidates = first.filter(cells.matches(first, WRITTEN_LIST)).to_pylist()
    return 2 * sum(decode(cell) is not None for cell in candidates) > len(first)


def as_lists(values: pa.Array, separator: str = r"\s+") -> pa.Array:
    """Lists stay; a cell that spells a list is decoded; any other is split at `separator`."""
    if pa.types.is_list(values.type):
        return values
    text = strings.without(strings.spell(values), ("",))
    if not are_written(text):
        return pc.split_pattern_regex(text, separator)
    text = strings.to_text(text)
    decoded = [decode(cell) for cell in text.to_pylist()]
    failed = np.array([cell is None for cell in decoded]) & cells.mask(text.is_valid())
    cells.refuse(failed, text, 'is not a list. Write it in JSON, as ["a", "b"] or [1, 2].')
    try:
        lists = cells.plain(from_python(decoded))
        if cells.is_readable(lists.type):
            return lists
    except RecursionError:
        pass
    raise cells.BadCell(0, "from here on, lists hold objects or are nested more than twice.")


def lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


@contextlib.contextmanager
def blaming_rows(counts: np.ndarray) -> Iterator[None]:
    """Turns the position of a bad item into that of its list."""
    try:
        yield
    except cells.BadCell as error:
        error.row = int(np.searchsorted(np.cumsum(counts), error.row, side="right"))
        raise


def refuse_long(steps: np.ndarray) -> None:
    if steps.max(initial=0) > limits.SEQUENCE_STEPS:
        raise cells.BadCell(
            int(steps.argmax()),
            f"{steps.max():,} steps exceed the limit of {limits.SEQUENCE_STEPS:,} a sequence. "
            "Split or shorten it.",
        )


def to_tokens(values: pa.Array) -> pa.Array:
    lists = as_lists(values)
    steps = lengths(lists)
    refuse_long(steps)
    with blaming_rows(steps):
        return cells.nest(strings.spell(lists.flatten()).fill_null(""), steps)


def to_numeric_sequences(values: pa.Array, width: int) -> pa.Array:
    """Lists of steps * width float32 values."""
    if values.type == pa.string():
        values = strings.to_text(values)
    lists = as_lists(values)
    counts, items = lengths(lists), lists.flatten()
    if pa.types.is_list(items.type):
        with blaming_rows(counts):
            problem = f"is not a step of {width} numbers, as the others are. Use null for a gap."
            cells.refuse(lengths(items) != width, items, problem)
        counts, items = counts * width, items.flatten()
    cells.refuse(counts % width != 0, lists, f"does not divide into steps of {width} numbers.")
    refuse_long(counts // width)
    with blaming_rows(counts):
        flat = numbers.to_numbers(items, numbers.DecimalMark("."))
    return cells.nest(flat.fill_null(np.nan).cast(pa.float32()), counts)

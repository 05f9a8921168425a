"""Token lists and numeric sequences, whether typed or written in a cell."""

from __future__ import annotations

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import limits
from estkit.data.values import cells, literals, numbers, plain, strings

GAP = "?"  # In long format, the token for a missing category.


def are_written(text: pa.Array) -> bool:
    """Whether most of a column's first cells spell lists, be they cut short by NumPy."""
    first = text[:1000].drop_null()[:50]
    candidates = first.filter(cells.matches(first, literals.LIKE_A_LIST)).to_pylist()
    decoded = (literals.decode(cell.replace(" ... ", " ")) for cell in candidates)
    return 2 * sum(each is not None for each in decoded) > len(first)


def are_lists(values: pa.Array) -> bool:
    """Whether values are lists, typed or written."""
    return pa.types.is_list(values.type) or are_written(strings.spell(values[:1000]))


def as_lists(values: pa.Array, separator: str = r"\s+") -> pa.Array:
    """Lists stay; a cell that spells a list is decoded; any other is split at `separator`."""
    if pa.types.is_list(values.type):
        return values
    text = strings.without(strings.spell(values), ("",))
    if not are_written(text):
        return pc.split_pattern_regex(text, separator)
    text = strings.to_text(text)
    decoded = [literals.decode(cell) for cell in text.to_pylist()]
    failed = np.array([cell is None for cell in decoded]) & cells.mask(text.is_valid())
    if failed.any():
        cut = failed & cells.matches(text, r"\s\.\.\.\s")
        cells.refuse(cut, text, "was cut short by NumPy. Call tolist() on it before saving.")
        cells.refuse(failed, text, 'is not a list. Write it in JSON, as ["a", "b"] or [1, 2].')
    with contextlib.suppress(RecursionError):
        lists = plain.from_arrow(plain.from_python(decoded))
        if cells.is_readable(lists.type):
            return lists
    raise cells.BadCell(0, "from here on, lists hold objects or are nested more than twice.")


def refuse_long(steps: np.ndarray) -> None:
    """Refuses a sequence with more steps than the limit."""
    if steps.max(initial=0) > limits.SEQUENCE_STEPS:
        raise cells.BadCell(
            int(steps.argmax()),
            f"{steps.max():,} steps exceed the limit of {limits.SEQUENCE_STEPS:,} a sequence. "
            "Split or shorten it.",
        )


def to_tokens(values: pa.Array) -> pa.Array:
    """Lists of spelled strings. A marker such as NA is a token like any other."""
    lists = as_lists(values)
    steps = cells.lengths(lists)
    refuse_long(steps)
    with cells.items_of_lists(steps):
        return cells.nest(strings.spell(lists.flatten()).fill_null(""), steps)


def to_numeric_sequences(values: pa.Array, width: int) -> pa.Array:
    """Lists of steps * width float64 values."""
    lists = values if pa.types.is_list(values.type) else as_lists(strings.to_text(values))
    counts, items = cells.lengths(lists), lists.flatten()
    if items.null_count == len(items):  # With no values to show it, these are steps.
        items = pa.nulls(len(items), pa.list_(pa.float64()))
    if pa.types.is_list(items.type):
        with cells.items_of_lists(counts):
            problem = f"is not a step of {width} numbers, as the others are. Use null for a gap."
            cells.refuse(
                cells.mask(items.is_valid()) & (cells.lengths(items) != width), items, problem
            )
        gaps = np.repeat(cells.mask(items.is_null()), width)
        counts, items = counts * width, items.flatten()
        if gaps.any():
            items = items.take(pa.array(np.cumsum(~gaps) - 1, mask=gaps))
    cells.refuse(counts % width != 0, lists, f"does not divide into steps of {width} numbers.")
    refuse_long(counts // width)
    with cells.items_of_lists(counts):
        flat = numbers.to_numbers(items, numbers.point)
    return cells.nest(flat.fill_null(np.nan), counts)

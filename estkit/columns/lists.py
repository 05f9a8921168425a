"""Lists, whether typed or written in a cell."""

from __future__ import annotations

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import literals, strings
from estkit.formats import cells, limits, plain

GAP = "?"  # In long format, the token for a missing category.


def are_written(text: pa.Array) -> bool:
    """Whether most of a column's first cells are lists in text, even ones that NumPy cut short."""
    first = text[:1000].drop_null()[:50]
    candidates = first.filter(cells.matches(first, literals.LIKE_A_LIST)).to_pylist()
    decoded = (literals.decode(cell.replace(" ... ", " ")) for cell in candidates)
    return 2 * sum(each is not None for each in decoded) > len(first)


def are_lists(values: pa.Array) -> bool:
    """Whether values are lists, typed or written."""
    return pa.types.is_list(values.type) or are_written(strings.normalize(values[:1000]))


def as_lists(values: pa.Array, separator: str = r"\s+") -> pa.Array:
    """Keeps typed lists, decodes lists in text, and splits any other cell at `separator`."""
    if pa.types.is_list(values.type):
        return values
    text = cells.without(strings.normalize(values), ("",))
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

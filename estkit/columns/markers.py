"""The user's own markers for a missing value, from --missing_values."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.columns.category.spellings import CODE_RULE, ZERO_DECIMALS
from estkit.errors import warn_once
from estkit.formats import cells

_MOST_NAMED = 20


def pattern(markers: Sequence[str]) -> str:
    """In RE2, for a whole string. As in a category, -999 and -999.0 are one value."""
    plain = (re.sub(*CODE_RULE, marker) for marker in markers)
    each = (f"{m}{ZERO_DECIMALS}?" if re.fullmatch(r"-?\d+", m) else re.escape(m) for m in plain)
    return f"^ *(?:{'|'.join(each)}) *$"


def as_numbers(markers: Sequence[str]) -> list[float]:
    """Those that are numbers, also as a column of float32 holds them."""
    found: list[float] = []
    for marker in markers:
        with contextlib.suppress(ValueError, FloatingPointError), np.errstate(over="raise"):
            found.append(float(marker))
            found.append(float(np.float32(marker)))
    return found


def blank(values: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Single values with null for the markers. Lists stay as they are."""
    if not markers or pa.types.is_list(values.type):
        return values
    if cells.is_number(values.type):
        numbers = pc.add(values.cast(pa.float64(), safe=False), 0.0)  # -0.0 becomes 0.0
        marked = pc.is_in(numbers, pa.array(as_numbers(markers), pa.float64()))
        return cells.blank_out(values, marked)
    return cells.blank_out(values, cells.matches(strings.normalize(values), pattern(markers)))


def count(values: pa.Array, markers: Sequence[str]) -> int:
    """How many values, or numbers in lists, are markers."""
    items = values
    while pa.types.is_list(items.type):
        items = items.flatten()
    if items is not values and not cells.is_number(items.type):
        return 0
    return int(blank(items, markers).null_count - items.null_count)


def warn_of(where: str, counts: Mapping[str, int]) -> None:
    """Says how many markers each column had."""
    if found := [f"{count:,} in {name!r}" for name, count in sorted(counts.items()) if count]:
        named = ", ".join(found[:_MOST_NAMED]) + ", …" * (len(found) > _MOST_NAMED)
        warn_once(f"{where}: values that --missing_values names are read as missing: {named}.")


def flag(markers: Iterable[str]) -> str:
    """The flag that gives them, ready to paste into a shell."""
    quoted = ('"{}"'.format(m.replace('"', '""')) if re.search('[,"]', m) else m for m in markers)
    listed = ",".join(quoted)
    return f"--missing_values{'=' if listed.startswith('-') else ' '}{shlex.quote(listed)}"

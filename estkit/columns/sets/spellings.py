"""Sets in one cell, read as their members with just the separator between them."""

from __future__ import annotations

import collections
import re

import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.columns.base import Separator
from estkit.formats import cells

SEPARATORS: tuple[Separator, ...] = ("|", ";", ",")
MOST_SEPARATORS = 1000
TOO_LARGE = f"has over {MOST_SEPARATORS:,} members, which is the limit for a set."
# These are no part of a member, so {TV,"Cable TV"} is a set, and so is a written list.
UNTIDY = r"""(?:["'\[\]{}\t-\r\x85]|[^\PZ ])"""  # Of the spaces, all but the plain one.
_AROUND = f"(?:{UNTIDY}| )"


def rules(separator: str) -> list[tuple[str, str]]:
    """RE2 patterns and their replacements, for every route."""
    between = r"""["']\s*,\s*["']""", f"{_AROUND}*[{separator}]{_AROUND}*"
    return [*((pattern, separator) for pattern in between), (f"^{_AROUND}+|{_AROUND}+$", "")]


def to_sets(values: pa.Array, separator: str) -> pa.Array:
    """From such cells or from lists, with null for an empty set."""
    if pa.types.is_list(values.type):
        with cells.items_of_lists(counts := cells.lengths(values)):
            members = strings.normalize(values.flatten()).fill_null("")
        values = pc.binary_join(cells.nest(members, counts), separator)
    text = strings.to_text(values)
    for rule in rules(separator):
        text = pc.replace_substring_regex(text, *rule)
    is_large = pc.greater_equal(pc.count_substring(text, separator), MOST_SEPARATORS)
    cells.refuse(cells.mask(is_large), text, TOO_LARGE)
    return strings.to_text(text)


def separator_of(distinct: pa.Array) -> Separator | None:
    """That of a column with these different values, if they are sets.

    A set's members recur in changing places, or alone. In "Portland, OR" each part keeps its
    place, and the clauses of a text are long or do not recur.
    """
    for separator in SEPARATORS:
        if cells.matches(distinct, re.escape(separator)).sum() < max(3, len(distinct) / 10):
            continue
        split = (each.split(separator) for each in distinct.to_pylist())
        rows = [[part.strip(" \"'[]{}") for part in row] for row in split]
        starts, ends = collections.defaultdict(set), collections.defaultdict(set)
        for row in rows:
            for place, part in enumerate(row):
                starts[part].add(place)
                ends[part].add(len(row) - place)
        parts = [part for row in rows if len(row) > 1 for part in row]
        alone = {row[0] for row in rows if len(row) == 1}
        free = sum(p in alone or min(len(starts[p]), len(ends[p])) > 1 for p in parts if p)
        are_short = sum(len(part.split()) for part in parts) <= 3 * len(parts)
        are_pairs = all(len(row) == 2 for row in rows)  # Such as from and to.
        if free > 0.6 * len(parts) and are_short and not are_pairs:
            return separator
    return None

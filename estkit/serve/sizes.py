"""How large rows will be once they are padded, worked out before any array is made."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping

from estkit.export.rows import Row

Extent = tuple[int, ...]


def extents(rows: Iterable[Row], lists: Collection[str] = ()) -> dict[str, Extent]:
    """For each key that has a value, the shape that all of its values fit in.

    A string under a key of `lists` is read as a list, which is no longer than the string.

    >>> extents([{"a": 1, "b": [[1], [2]]}, {"b": [[3, 4, 5]], "c": None}])
    {'a': (), 'b': (2, 3)}
    """
    found: dict[str, Extent] = {}
    for row in rows:
        for key, value in row.items():
            if type(value) is list:
                found[key] = _widest([_extent(value), found.get(key, ())])
            elif key in lists and isinstance(value, str | bytes):
                found[key] = _widest([(len(value),), found.get(key, ())])
            elif value is not None and value == value:  # NaN is missing too.
                found.setdefault(key, ())
    return found


def are_uneven(rows: Iterable[Row], keys: Collection[str]) -> bool:
    """Whether the rows' values under these keys could not be stacked without padding."""
    lists = ((row.get(key) for key in keys) for row in rows)
    return len({tuple(_extent(v) if type(v) is list else () for v in row) for row in lists}) > 1


def width(found: Mapping[str, Extent], least: Mapping[str, Extent]) -> int:
    """The values in one padded row. `least` has the sizes that even a missing value takes.

    >>> width({"a": (), "b": (5,)}, {"b": (1, 2), "c": (3,)})
    14
    """
    widened = {key: _widest([found.get(key, ()), extent]) for key, extent in least.items()}
    return sum(map(math.prod, {**found, **widened}.values()))


def _extent(values: list[object]) -> Extent:
    return len(values), *_widest(_extent(each) for each in values if type(each) is list)


def _widest(shapes: Iterable[Extent]) -> Extent:
    return tuple(map(max, itertools.zip_longest(*shapes, fillvalue=1)))

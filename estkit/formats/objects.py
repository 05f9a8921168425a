"""Reads a JSON object as a row of named values, be it a line of a file or a row of a request."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from estkit.formats import cells, names, plain


class ObjectReader:
    """Flattens nested objects to keys such as `user.age`, and renames each key to its column.

    Args:
        inputs: The columns that must not be lost to a value at the wrong depth.
        others: Those that are known besides. With none of either, a key's first spelling is its
            column's.

    >>> ObjectReader(["user.age"]).row({"User": {"Age": 3}, "note": None})
    {'user.age': 3, 'note': None}
    """

    def __init__(self, inputs: Collection[str] = (), others: Iterable[str] = ()) -> None:
        self._inputs = {names.fold(name): name for name in inputs}
        self._known = dict.fromkeys([*inputs, *others])
        self._learns = not self._known
        self._plan = functools.lru_cache(1024)(self._plan_for)

    def row(self, record: Mapping[Any, Any]) -> dict[str, Any]:
        """Raises `BadCell` if an input is missing because its value is at another depth."""
        keys, values = [*zip(*_flattened(record), strict=True)] or ((), ())
        columns, misplaced = self._plan(keys)
        row: dict[str, Any] = {}
        for column, value in zip(columns, values, strict=True):
            if row.get(column) is None:
                row[column] = value
            elif value is not None:
                raise cells.BadCell(0, f"has two values for {column!r}. Keep one.")
        for key, wanted in misplaced:
            if row[key] is not None and row.get(wanted) is None:
                raise cells.BadCell(
                    0,
                    f"has {key!r} ({cells.show(row[key])}) where the model takes {wanted!r}. "
                    "Nest it as the training data did.",
                )
        return row

    def keeps(self, keys: Sequence[str]) -> bool:
        """Whether flat rows with these keys are right as they are, so `row` can be skipped."""
        unknown = [key for key in keys if key not in self._known]
        are_distinct = len({*map(names.fold, keys)}) == len(keys)
        return not unknown or (are_distinct and not any(map(self._misplaced_for, unknown)))

    def _plan_for(self, keys: tuple[str, ...]) -> tuple[list[str], list[tuple[str, str]]]:
        """Each key's column, and the keys that may stand for an input, each with that input."""
        tidy = [key if key in self._known else names.tidy(plain.as_unicode(key)) for key in keys]
        own = {key: column for column, key in names.match(self._known, tidy).items()}
        unknown = [key for key in tidy if key not in own]
        if self._learns:
            self._known |= dict.fromkeys(unknown)
        misplaced = [(key, wanted) for key in unknown for wanted in self._misplaced_for(key)]
        return [own.get(key, key) for key in tidy], misplaced

    def _misplaced_for(self, key: str) -> list[str]:
        key = names.fold(key)
        return [
            name
            for folded, name in self._inputs.items()
            if key.startswith(f"{folded}.") or folded.startswith(f"{key}.")
        ]


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + (key if type(key) is str else names.as_text(key)), value

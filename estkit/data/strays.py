"""Names all that is amiss among some data's numbers at once, so that one correction is enough."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from estkit.columns import markers, strings
from estkit.columns.conventions import Convention
from estkit.columns.number import durations, units
from estkit.columns.number import spellings as numbers
from estkit.errors import UsageError
from estkit.formats import cells, names
from estkit.formats.chunk import Chunk

_MOST_COLUMNS = _MOST_VALUES = 10
_MOST_PLACES = 3


@contextlib.contextmanager
def naming_strays(
    chunk: Chunk,
    later: Iterable[Chunk],
    units_by_column: Mapping[str, str | None],
    marks: Convention,
    missing: Sequence[str],
) -> Iterator[None]:
    """If `chunk` is refused, adds the words, infinities and other units in it and the `later`."""
    try:
        yield
    except UsageError as error:
        found: dict[str, _Strays] = collections.defaultdict(_Strays)
        for each in itertools.chain([chunk], later):
            for name, own in names.match(units_by_column, each.names).items():
                with contextlib.suppress(UsageError, cells.BadCell):
                    unit, values = units_by_column[name], each.values(own)
                    parsed, words = numbers.parse(values, marks.of(each, name, own), unit, missing)
                    if (bad := words | numbers.are_infinite(parsed)).any():
                        prefix = f"{each.source.name}, " * (each.source.name != chunk.source.name)
                        found[name].add(each.only(bad), own, unit, prefix)
            if not found:
                raise
        lines = [f"Column {name!r} has {each}." for name, each in found.items()][:_MOST_COLUMNS]
        (first, strays), *others = found.items()
        if not others and strays.counts.total() == 1 and f"column {first!r}" in str(error):
            lines.clear()  # The error has named the only one.
        if len(found) > _MOST_COLUMNS:
            lines.append(f"{len(found) - _MOST_COLUMNS:,} more columns have such values.")
        named = dict.fromkeys(word for each in found.values() for word in each.words)
        if named and not any(each.unnamed for each in found.values()):
            flag = markers.flag([*missing, *named])
            lines.append(f"To read such words as missing in every column, pass {flag}")
        raise UsageError("\n".join([str(error), *lines])) from None


class _Strays:
    """Those of one column."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.unnamed = 0
        self.counts: collections.Counter[str] = collections.Counter()
        self._places: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, strays: Chunk, name: str, unit: str | None, prefix: str) -> None:
        text = strings.normalize(strays.values(name))
        found, is_foreign = units.split(strings.narrow(text))[1], np.zeros(len(text), bool)
        if unit and unit not in durations.UNITS:
            is_foreign = units.are_other_than(found, unit)
        for row, (word, other) in enumerate(zip(text.to_pylist(), found.to_pylist(), strict=True)):
            shown = f"the unit {other!r}" if is_foreign[row] else cells.show(word)
            if shown not in self.counts and len(self.counts) == _MOST_VALUES:
                self.unnamed += 1
                continue
            if shown not in self.counts and not is_foreign[row]:
                self.words.append(word[:100])
            self.counts[shown] += 1
            if len(self._places[shown]) < _MOST_PLACES:
                self._places[shown].append(prefix + strays.place(row))

    def __str__(self) -> str:
        def described(shown: str, count: int) -> str:
            places = ", ".join(self._places[shown]) + ", …" * (count > _MOST_PLACES)
            return f"{shown} {'once' if count == 1 else f'{count:,} times'} ({places})"

        listed = "; ".join(itertools.starmap(described, self.counts.items()))
        return listed + f"; and {self.unnamed:,} more" * bool(self.unnamed)

"""Settles each column's decimal mark and date order, once for each file.

A flag decides; else the column's own values, wherever in the file they are; else the file's other
columns of the kind, if they agree and depart from what is stored; else what is stored.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns.date import spellings as dates
from estkit.columns.number import spellings as numbers
from estkit.errors import warn_once
from estkit.formats import cells, names
from estkit.formats.chunk import Chunk
from estkit.formats.sources import Data, name_of

_T = TypeVar("_T")


class Question(NamedTuple):
    """A choice between ways of reading a kind of value.

    Attributes:
        flag: The option that answers it.
        doubtful: The answer that is warned of, unless the column itself shows it.
    """

    flag: str
    examine: Callable[[pa.Array], cells.Evidence]
    doubtful: str | None = None

    def alone(self, stored: str | None, text: pa.Array) -> str | None:
        """The answer for values that come from no file."""
        if stored == _YEAR_FIRST:
            return stored
        evidence = self.examine(text)
        return evidence.shown or stored or evidence.guess


DECIMAL = Question("decimal", numbers.examine, doubtful=",")
DATE_ORDER = Question("date_order", dates.examine)
QUESTIONS = {question.flag: question for question in (DECIMAL, DATE_ORDER)}

# No value tells against this order: 24-03-17 is also a date with the day first.
_YEAR_FIRST = "ymd"


class Convention:
    """The answers to one question, for the columns of some data.

    Args:
        reread: Reads the data, or one of its files, from the start.
        stored: What the schema has for each column that the question concerns.
        may_be_of_kind: Whether a column, by its name, may be of the kind.

    Attributes:
        used: The first answer for each column that needed one.
    """

    def __init__(
        self,
        question: Question,
        data: Data,
        reread: Callable[[Data], Iterator[Chunk]],
        stored: Mapping[str, str | None],
        may_be_of_kind: Callable[[str], bool],
    ) -> None:
        self._question = question
        self._data = data
        self._reread = reread
        self._stored = stored
        self._may_be_of_kind = may_be_of_kind
        self._settled: dict[tuple[str, str], str | None] = {}
        self._surveys: dict[str, dict[str, cells.Evidence]] = {}
        self.used: dict[str, str] = {}

    def of(self, chunk: Chunk, name: str, found: str | None) -> cells.Choose:
        """The answer for the column `name`, whose name in this chunk is `found`."""
        return functools.partial(self._choose, chunk, name, found or name)

    def read(
        self,
        reader: Callable[[pa.Array, cells.Choose], _T],
        chunk: Chunk,
        name: str,
        found: str | None,
    ) -> _T:
        """What `reader` makes of that column. A bad value is reported with its line."""
        with chunk.locating(name):
            return reader(chunk.values(found), self.of(chunk, name, found))

    def of_others(self, chunk: Chunk, found: str) -> str | None:
        """What the other columns of this one chunk agree on."""
        return self._agreed(self._survey([chunk]), found, None)

    def _choose(self, chunk: Chunk, name: str, found: str, text: pa.Array) -> str | None:
        stored = self._stored.get(name)
        if given := getattr(chunk.source.options, self._question.flag):
            return given
        if stored == _YEAR_FIRST:
            return stored
        key = (chunk.source.name, found)
        if key not in self._settled:
            evidence = self._question.examine(text)
            if not (evidence.shown or evidence.ambiguous):
                return stored  # These values read alike either way.
            answer = evidence.shown or self._deduce(chunk, found, stored, evidence.guess)
            self._settled[key] = answer
            if answer:
                self.used.setdefault(name, answer)
        return self._settled[key]

    def _deduce(
        self, chunk: Chunk, found: str, stored: str | None, guess: str | None
    ) -> str | None:
        source = chunk.source
        # With commas between fields and points in other numbers, a pass over the file is not
        # worth its time. A decimal comma further down is refused, not misread.
        likely = source.delimiter == "," and guess == "." and stored in (None, guess)
        if likely and self.of_others(chunk, found) == guess:
            return guess
        for data in [source.data] if stored else [source.data, self._data]:
            if name_of(data) not in self._surveys:
                self._surveys[name_of(data)] = self._survey(self._reread(data))
            shown = self._surveys[name_of(data)]
            if own := names.match([found], shown):
                return shown[own[found]].shown
            if answer := self._agreed(shown, found, stored):
                reason = "as other columns are"
                break
        else:
            answer, reason = stored or guess, "as it is money"
        if answer != stored and answer and answer == self._question.doubtful:
            warn_once(
                f"{source.name}: column {found!r} reads two ways, and is read with {answer!r} for "
                f"--{self._question.flag}, {reason}. If that is wrong, pass the flag."
            )
        return answer

    def _agreed(
        self, shown: Mapping[str, cells.Evidence], found: str, stored: str | None
    ) -> str | None:
        others = {
            name: evidence.shown
            for name, evidence in shown.items()
            if name != found and not evidence.weak and self._may_be_of_kind(name)
        }
        if stored:
            known = names.match(
                (n for n, way in self._stored.items() if way != _YEAR_FIRST), others
            )
            if all(others[other] == self._stored[name] for name, other in known.items()):
                return None
            others = {other: others[other] for other in known.values()}
        answers = set(others.values())
        return answers.pop() if len(answers) == 1 else None

    def _survey(self, chunks: Iterable[Chunk]) -> dict[str, cells.Evidence]:
        """What each column shows, where it first shows anything."""
        shown: dict[str, cells.Evidence] = {}
        for chunk in chunks:
            for name in chunk.names:
                if name not in shown:
                    text = pc.utf8_trim_whitespace(cells.untyped(chunk.raw(name)))
                    with chunk.locating(name):
                        evidence = self._question.examine(text)
                    shown |= {name: evidence} if evidence.shown else {}
        return shown

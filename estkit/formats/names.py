"""Column names, which match whatever their letter case and surrounding spaces."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterable


def as_text(name: Hashable) -> str:
    """What a frame's column is called here. pandas also has numbers and tuples for names.

    >>> as_text(2), as_text(("size", "mass")), as_text(("y", ""))
    ('2', 'size.mass', 'y')
    """
    return ".".join(map(str, name)).strip(".") if isinstance(name, tuple) else str(name)


def listed(given: object, data: object) -> list[str]:
    """The one or several columns that a user names. A tuple is one if `data` has it as a name."""
    if given is None or (isinstance(given, str) and not given):
        return []
    columns = data.keys() if hasattr(data, "keys") else ()
    is_one = isinstance(given, str) or (isinstance(given, tuple) and given in list(columns))
    return [*map(as_text, given if isinstance(given, Iterable) and not is_one else [given])]


def as_given(name: Hashable) -> str | None:
    """As `as_text`, for a column that a user need not name."""
    return None if name is None else as_text(name)


def tidy(name: str) -> str:
    """A name as it is kept."""
    return unicodedata.normalize("NFC", name).strip()


def fold(name: str) -> str:
    """A name as it is compared."""
    return " ".join(tidy(name).casefold().split())


def match(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Pairs each wanted name with an available one. Exact spellings go first: `t` is not `T`."""
    wanted, spare = list(wanted), dict.fromkeys(available)
    pairs = {name: name for name in wanted if name in spare}
    folded = {fold(name): name for name in spare if name not in pairs}
    for name in wanted:
        if name not in pairs and fold(name) in folded:
            pairs[name] = folded.pop(fold(name))
    return pairs


def words(name: str) -> list[str]:
    """The lower-case words of a name: `PassengerId` and `passenger_id` give the same."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]

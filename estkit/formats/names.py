"""Column names, which match whatever their letter case and surrounding spaces."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable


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

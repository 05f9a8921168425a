"""The spellings that are one category, as tables and RE2 patterns that every route applies."""

from __future__ import annotations

import types
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import strings
from estkit.formats import cells

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_BOOLEAN_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))

# What `to_categories` replaces whole, with "" for missing.
CATEGORY_SPELLINGS = types.MappingProxyType(dict.fromkeys(strings.MISSING_MARKERS, "") | _BOOLEANS)
# One gap makes pandas write every code of a column as a float. 1.000 may be a thousand.
ZERO_DECIMALS = "(?:[.,](?:0|00|0000+))"
CODE_RULE = (rf"^(-?\d+){ZERO_DECIMALS}$", r"\1")
LEADING_ZEROS = (r"^0+([0-9]+)$", r"\1")


def to_categories(values: pa.Array, *, plain_codes: bool) -> pa.Array:
    """Tidy strings, with one spelling for booleans and, if `plain_codes`, for 3 and 3.0."""
    text = cells.replace(strings.to_text(values), _BOOLEANS)
    if not (plain_codes and cells.may_contain(text, b".0", b",0")):
        return text
    distinct = text.dictionary_encode()
    return pc.replace_substring_regex(distinct.dictionary, *CODE_RULE).take(distinct.indices)


def boolean_words(values: Collection[str]) -> tuple[str, str] | None:
    """A column's false and true, if that is all it has. A tick box may have just one of them."""
    own = {value.lower(): value for value in values}
    for no, yes in _BOOLEAN_WORDS:
        fewest = 2 if len(no) == 1 else 1  # A lone letter may mean anything.
        if len(values) == len(own) >= fewest and own.keys() <= {no, yes}:
            return own.get(no, no), own.get(yes, yes)
    return None


def boolean_synonyms(booleans: tuple[str, str] | None) -> dict[str, str]:
    """From each way to write false and true to a column's own two, if it has them."""
    return {
        spelling: own
        for words in (*_BOOLEAN_WORDS, ("0", "1"))
        for word, own in zip(words, booleans or (), strict=False)
        for spelling in (word, word.title(), word.upper())
    }


def case_variants(values: Sequence[str]) -> dict[str, int]:
    """From other letter cases of the values to the position of the first that has each.

    A graph can lower only ASCII's letters alike in every runtime, so the keys have those in lower
    case, and the usual cases of all other letters spelled out.

    >>> case_variants(["Åre", "7", "ÅRE"])
    {'åre': 0, 'Åre': 0}
    """
    positions: dict[str, int] = {}
    for position, value in enumerate(values):
        if value.lower() != value.upper():
            for variant in (value.lower(), value.upper(), value.title(), value.capitalize(), value):
                positions.setdefault(ascii_lower(variant), position)
    return positions


def ascii_lower(value: str) -> str:
    return value.encode().lower().decode()

"""Numbers, with either decimal mark and the usual ornaments."""

from __future__ import annotations

from collections.abc import Iterable
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data.values import cells, strings

# These could be categories, but among numbers they can only mean "no value".
NO_NUMBER = ("-", "--", ".", "None", "none", "na", "NAN", "Null")

LARGEST = float(np.finfo(np.float32).max)
_SPACES = r" '\x{A0}\x{2009}\x{202F}\x{2019}"
_ORNAMENT = r"[\s\x{A0}]*[\p{Sc}%][\s\x{A0}]*"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(mark: str, grouping: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+"
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)"
    return rf"^[+-]?({digits}([eE][+-]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@final
class DecimalMark:
    """One file's decimal mark: as given, else as a column shows it, else as its neighbours do."""

    def __init__(self, given: str | None) -> None:
        self.given = given
        self._seen: set[str] = set()

    def shown_by(self, columns: Iterable[pa.Array]) -> str | None:
        """The mark that all the file's columns of numbers agree on."""
        if not self._seen:
            for column in columns:
                if column.type == pa.string():
                    text = _bare(pc.utf8_trim_whitespace(column[:1000]))
                    text = strings.without(text, strings.MISSING_MARKERS).drop_null()
                    if (mark := _evidence(text)) and cells.matches(text, _PATTERNS[mark]).all():
                        self._seen.add(mark)
        return self.given or (next(iter(self._seen)) if len(self._seen) == 1 else None)

    def choose(self, text: pa.Array, neighbours: Iterable[pa.Array]) -> str:
        if self.given:
            return self.given
        if mark := _evidence(text[:64]) or _evidence(text):
            self._seen.add(mark)
            return mark
        ambiguous = cells.matches(text, _AMBIGUOUS)
        if ambiguous.any() and (mark := self.shown_by(neighbours)):
            return mark
        if 2 * cells.matches(text, _PATTERNS["."]).sum() > len(text) - text.null_count:
            cells.refuse(
                ambiguous & cells.matches(text, ","),
                text,
                "could have a decimal comma or a thousands comma. "
                "Pass --decimal ',' for the first or --decimal '.' for the second.",
            )
        return "."


def _evidence(text: pa.Array) -> str | None:
    """The mark under which more of a column of numbers can be read."""
    point, comma = (int(cells.matches(text, _PATTERNS[mark]).sum()) for mark in ".,")
    if point == comma or 2 * max(point, comma) <= len(text) - text.null_count:
        return None
    return "." if point > comma else ","


def _bare(text: pa.Array) -> pa.Array:
    """Without currency and per cent signs, and with "-" for an accountant's or printer's minus."""
    if not cells.matches(text, r"[\p{Sc}%(\x{2212}]|-$").any():
        return text
    for pattern, replacement in (
        (r"^\((.*\d.*)\)$", r"-\1"),
        (r"^\x{2212}(.*)$|^([\d.,]+)-$", r"-\1\2"),
        (rf"^(-?){_ORNAMENT}(-?[\d.,].*)$", r"\1\2"),
        (rf"(\d){_ORNAMENT}$", r"\1"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def parse(
    values: pa.Array, decimal: DecimalMark, neighbours: Iterable[pa.Array] = ()
) -> tuple[pa.Array, np.ndarray]:
    """The values as float64, null where there is no number, and which of those are words."""
    none = np.zeros(len(values), bool)
    if cells.is_number(values.type) or pa.types.is_boolean(values.type):
        numbers = values.cast(pa.float64(), safe=False)
        return cells.blank_out(numbers, pc.is_nan(numbers)), none
    text = strings.without(strings.spell(values), strings.MISSING_MARKERS + NO_NUMBER)
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = _bare(text)
        mark = decimal.choose(text, neighbours)
    else:
        pointed = pc.match_substring(text, ".").true_count
        if not pointed or (mark := decimal.choose(text, neighbours)) == ".":
            return cells.blank_out(numbers, pc.is_nan(numbers)), none
    valid = cells.matches(text, _PATTERNS[mark])
    digits = cells.blank_out(text, ~valid)
    digits = pc.replace_substring_regex(digits, f"[{'.' if mark == ',' else ','}{_SPACES}]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return numbers, cells.mask(text.is_valid()) & ~valid


def to_numbers(
    values: pa.Array, decimal: DecimalMark, neighbours: Iterable[pa.Array] = ()
) -> pa.Array:
    numbers, words = parse(values, decimal, neighbours)
    cells.refuse(words, values, "is not a number. Correct it, or leave it empty if it is unknown.")
    refuse_infinities(numbers, values)
    return numbers


def refuse_infinities(numbers: pa.Array, values: pa.Array) -> None:
    cells.refuse(
        cells.mask(pc.greater(pc.abs(numbers), LARGEST)),
        values,
        f"is infinite or beyond {LARGEST:.1e}. Correct it, or leave it empty if it is unknown.",
    )

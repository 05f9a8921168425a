"""Numbers, with either decimal mark and with grouping and units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import markers, strings
from estkit.columns.number import durations, units
from estkit.formats import cells

# The further markers could be categories, but among numbers they can only mean "no value".
ABSENT = (*strings.MISSING_MARKERS, "-", "--", ".", "None", "none", "na", "NAN", "Null", "NaT")
# What a spreadsheet shows for a formula that failed, in any language, or for a narrow column.
SPREADSHEET_ERROR = r"#[¡¿]?[\p{Lu}/0]+[!?]|#NV|#N/[BD]|###+|Err:\d+"

LARGEST = float(np.finfo(np.float32).max)
_SPACES = r" '\x{A0}\x{2009}\x{202F}\x{2019}"
_UNIT_SIGN = r"[\s\x{A0}]*[\p{Sc}%][\s\x{A0}]*"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_INCONCLUSIVE = r"^[+-]?(\d*|[1-9]\d{0,2}\.\d{3})$"
_IP_ADDRESS = r"^(1?\d?\d|2[0-4]\d|25[0-5])(\.(1\d\d|2[0-4]\d|25[0-5])){3}$"
# Money seldom has three decimals, so these are thousands: $68,050 and 68.050 €.
_MONEY = {
    ".": r"(\p{Sc}|USD|GBP|INR|Rs\.?) ?-?\d+,\d{3}\)?$",
    ",": r"(€|EUR|R\$|Rp\.?) ?-?\d+\.\d{3}\)?$|\d\.\d{3} ?(€|EUR|kr|TL)",
}


def _pattern(mark: str, grouping: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+"
    grouped += r"|[1-9]\d?(,\d\d)+,\d{3}" * (mark == ".")  # India's 5,50,000
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)"
    return rf"^[+-]?({digits}([eE][+-]?\d+)?|(?i:inf|infinity))$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def point(text: pa.Array) -> str:
    """The decimal mark of numbers in lists, where commas separate."""
    return "."


def examine(text: pa.Array) -> cells.Evidence:
    """What a column shows of its decimal mark. Nothing, unless it is mostly numbers."""
    text = strings.narrow(text)
    if not cells.may_contain(text, b".", b","):
        return cells.Evidence()
    if len(text) > 64 and (first := examine(text[:64])).shown:
        return first
    if cells.matches(text, _INCONCLUSIVE).sum() == len(text) - text.null_count:
        return cells.Evidence(None, bool(cells.matches(text, r"\.").any()), ".")
    bare = _bare(units.split(cells.without(text, ABSENT))[0]).drop_null()
    with_point = int(cells.matches(bare, _PATTERNS["."]).sum())
    with_comma = int(cells.matches(bare, _PATTERNS[","]).sum())
    if with_comma > with_point:
        with_comma -= int(cells.matches(bare, _IP_ADDRESS).sum())
    if 2 * max(with_point, with_comma) <= len(bare):
        return cells.Evidence()
    if with_point > with_comma:
        return cells.Evidence(".")
    if with_point < with_comma:
        # Of one length, with no comma and no round amount, these may be telephone numbers.
        coded = len(pc.unique(pc.binary_length(bare))) == 1
        return cells.Evidence(",", weak=coded and not cells.matches(bare, ",|000$").any())
    money = (mark for mark, pattern in _MONEY.items() if cells.matches(text, pattern).any())
    guess = next(money, None if cells.matches(bare, ",").any() else ".")
    return cells.Evidence(None, bool(cells.matches(bare, _AMBIGUOUS).any()), guess)


def are_numbers(text: pa.Array) -> np.ndarray:
    """Which are numbers with one decimal mark or the other."""
    return cells.matches(_bare(text), "|".join(_PATTERNS.values()))


def _bare(text: pa.Array) -> pa.Array:
    """Without spreadsheet errors, currency and per cent signs, and with a plain minus."""
    if not cells.matches(text, r"[\p{Sc}%(\x{2212}#]|-$|^Err").any():
        return text
    text = cells.blank_out(text, cells.matches(text, f"^({SPREADSHEET_ERROR})$"))
    for pattern, replacement in (
        (r"^\((.*\d.*)\)$", r"-\1"),
        (r"^\x{2212}(.*)$|^([\d.,]+)-$", r"-\1\2"),
        (rf"^(-?){_UNIT_SIGN}(-?[\d.,].*)$", r"\1\2"),
        (rf"(\d){_UNIT_SIGN}$", r"\1"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def tidy(values: pa.Array) -> pa.Array:
    """Single values as the text from which numbers are read, with null for a missing one."""
    return cells.without(strings.narrow(strings.normalize(values)), ABSENT)


def parse(
    values: pa.Array, decimal: cells.Choose, unit: str | None = None, missing: Sequence[str] = ()
) -> tuple[pa.Array, np.ndarray]:
    """The values as float64, null where there is no number, and which of those are words.

    A number may have the `unit` or none. With no `unit`, it may have any currency or per cent sign.
    """
    numbers, words = _parse(markers.blank(values, missing), decimal, unit)
    return markers.blank(numbers, missing), words  # A graph sees only the 0 of 0 kg.


def _parse(
    values: pa.Array, decimal: cells.Choose, unit: str | None
) -> tuple[pa.Array, np.ndarray]:
    none = np.zeros(len(values), bool)
    if values.type == cells.MIXED:
        numbers, words = _parse(cells.untyped(values), decimal, unit)
        return pc.coalesce(numbers, values.flatten()[1]), words
    if cells.is_number(values.type) or pa.types.is_boolean(values.type):
        return _without_nan(values.cast(pa.float64(), safe=False)), none
    text = tidy(values)
    if unit in durations.UNITS:
        seconds = durations.to_seconds(text, unit)
        numbers, words = _parse(cells.blank_out(text, seconds.is_valid()), decimal, "s")
        return pc.coalesce(seconds, numbers), words
    mark = decimal(text) if cells.may_contain(text, b".", b",") else "."
    if unit is None:
        return _from_text(text, mark, values)
    bare, found = units.split(text)
    foreign = units.are_other_than(found, unit)
    numbers, words = _from_text(cells.blank_out(bare, foreign), mark, values)
    return numbers, words | foreign


def _from_text(text: pa.Array, mark: str | None, values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    if mark != "," or not cells.may_contain(text, b".", b","):
        try:
            return _without_nan(text.cast(pa.float64())), np.zeros(len(text), bool)
        except pa.ArrowInvalid:
            pass
    text = _bare(text)
    valid = cells.matches(text, _PATTERNS[mark or "."])
    if mark is None and 2 * valid.sum() > len(text) - text.null_count:
        ambiguous = cells.matches(text, _AMBIGUOUS)
        fix = "Pass --decimal '{}' if it has decimals, or --decimal '{}' if it has thousands."
        for found, other in (",.", ".,"):
            problem = f"reads two ways. {fix.format(found, other)}"
            cells.refuse(ambiguous & cells.matches(text, f"[{found}]"), values, problem)
    digits = cells.blank_out(text, ~valid)
    digits = pc.replace_substring_regex(digits, f"[{'.' if mark == ',' else ','}{_SPACES}]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return numbers, cells.mask(text.is_valid()) & ~valid


def _without_nan(numbers: pa.Array) -> pa.Array:
    nan = pc.is_nan(numbers)
    return cells.blank_out(numbers, nan) if nan.true_count else numbers


def spreadsheet_errors(values: pa.Array) -> list[str]:
    """Those that `values` hold. Among numbers and dates they are missing values."""
    text = values.flatten()[0] if values.type == cells.MIXED else values
    if text.type != pa.string() or not cells.may_contain(text, b"#", b"Err:"):
        return []
    found = text.filter(cells.matches(text, rf"^\s*({SPREADSHEET_ERROR})\s*$"))
    return strings.normalize(found).unique().to_pylist()


def to_numbers(
    values: pa.Array, decimal: cells.Choose, unit: str | None = None, missing: Sequence[str] = ()
) -> pa.Array:
    """Finite float64 numbers, with null for a missing one."""
    numbers, words = parse(values, decimal, unit, missing)
    refuse_words(words, values, unit, "leave it empty if it is unknown")
    refuse_infinities(numbers, values)
    return numbers


def refuse_words(words: np.ndarray, values: pa.Array, unit: str | None, other_fix: str) -> None:
    """Refuses the first of the `words` that `parse` found."""
    if not words.any():
        return
    first, problem = tidy(values.filter(words)[:1]), "is not a number. Correct it"
    if unit in durations.UNITS:
        problem = "is not a duration such as 1:20:05 or 1h 20m. Correct it"
    elif unit and units.are_other_than(found := units.split(first)[1], unit).any():
        problem = f"is in {found[0].as_py()!r}, and its column is in {unit!r}. Convert it"
    cells.refuse(words, values, f"{problem}, or {other_fix}.")


def to_weights(values: pa.Array, decimal: cells.Choose) -> pa.Array:
    """Finite float32 numbers, 0 or more, with none missing."""
    weights = parse(values, decimal)[0].cast(pa.float32(), safe=False)
    sound = cells.mask(pc.and_(pc.greater_equal(weights, 0), pc.less(weights, np.inf)))
    cells.refuse(~sound, values, "is not a weight. Give each row a finite number, 0 or more.")
    return weights


def are_infinite(numbers: pa.Array) -> np.ndarray:
    """Which are beyond float32, in which models compute."""
    return cells.mask(pc.greater(pc.abs(numbers), LARGEST))


def refuse_infinities(numbers: pa.Array, values: pa.Array) -> None:
    cells.refuse(
        are_infinite(numbers),
        values,
        f"is infinite or beyond {LARGEST:.1e}. Correct it, or leave it empty if it is unknown.",
    )

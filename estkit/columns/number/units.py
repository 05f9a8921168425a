"""A currency before a number, or a unit after it: R$ 1.234,50 and 12 kg."""

from __future__ import annotations

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.formats import cells

# Any other letters before a number make a code, such as the flight BA 117.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|"
    "JPY|KES|KRW|KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NPR|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|"
    "SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_CURRENCY = (
    rf"[A-Z]{{0,3}}\p{{Sc}}|%|{_CURRENCY_CODES}|(?:Rs|Rp|[Kk]r|S?Fr|KSh|S/)\.?|RM|R|TL|zł|Kč"
)
_NUMBER = r"[-+\x{2212}(]?[.,]?\d(?:[\d.,]|[ '\x{2009}\x{202F}\x{2019}]\d)*?(?:[eE][-+]?\d+)?\)?"
_WORD = r"(?:[\pL\p{Sc}%‰°℃℉\x{3300}-\x{33FF}][\pL\pM\p{Sc}²³]*|(?:[ck]?m|ft)[23])\.?"
_LEAD = r"(?i:sq|square|cu|fl|deg|degrees)\.? ?|per |/|° "
_UNIT = rf"(?:{_LEAD})?{_WORD}(?:(?: ?/ ?\d* ?| per |[-·]){_WORD})?|[\"']"
_GAP = r"[\s\x{A0}\x{2009}\x{202F}]*"
# The dash of 12.- stands for no cents.
_QUANTITY = (
    rf"^(?P<start>[-+\x{{2212}}(]?)(?:(?P<before>{_CURRENCY}){_GAP})?(?P<number>{_NUMBER})"
    rf"(?:[.,][-\x{{2013}}]+)?{_GAP}(?P<after>{_UNIT})?(?P<end>\)?)$"
)
# Every such value starts so, as does any duration or time of day. It is far quicker to try.
HINT = r"^[-+(]?(?:(?:[^\d.,+(a-z-]|kr|zł)\D{0,7}\d|[\d.,]+-*[^\d.,-])"

_SYNONYMS = {
    "usd": "$", "us$": "$", "eur": "€", "euro": "€", "gbp": "£", "brl": "r$", "inr": "₹", "rs": "₹",
    "jpy": "¥", "円": "¥", "percent": "%",
}  # fmt: skip


def split(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each value less its unit, and that unit. One that has none stays whole, and has null."""
    found = cells.matches(text, HINT)
    if not (found.any() and (found := found & cells.matches(text, _QUANTITY)).any()):
        return text, pa.nulls(len(text), pa.string())
    distinct = cells.blank_out(text, ~found).dictionary_encode()
    start, before, number, after, end = pc.extract_regex(distinct.dictionary, _QUANTITY).flatten()
    units = cells.without(pc.ascii_trim(pc.binary_join_element_wise(before, after, " "), " "), [""])
    bare = cells.blank_out(pc.binary_join_element_wise(start, number, end, ""), units.is_null())
    return pc.coalesce(bare.take(distinct.indices), text), units.take(distinct.indices)


def key(unit: str) -> str:
    """What the spellings of one unit share. Case tells only milli from mega, and bits from bytes.

    >>> key("Kgs.") == key("kg"), key("EUR") == key("€"), key("mW") == key("MW")
    (True, True, False)
    """
    unit = re.sub(r"[. ]", "", unicodedata.normalize("NFKC", unit))
    unit = re.sub(r"^m(?=[A-KM-Z]|$)|(?<=^[kKMGT])b(?=ps$|/s$|$)", r"\g<0>_", unit).lower()
    unit = re.sub(r"(?<=[a-z]{2})s$", "", unit)
    return _SYNONYMS.get(unit, unit)


def are_other_than(units: pa.Array, unit: str) -> np.ndarray:
    """Which of the units that `split` gave are not this one."""
    others = [each for each in units.unique().drop_null().to_pylist() if key(each) != key(unit)]
    return cells.mask(pc.is_in(units, pa.array(others, pa.string())))

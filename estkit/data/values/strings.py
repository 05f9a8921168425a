"""Categories and text: the one home of spelling.

The rules are kept as RE2 patterns and tables, so that an exported model can apply them too.
"""

from __future__ import annotations

import types
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import limits
from estkit.data.values import cells

MISSING_MARKERS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "<NA>")

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}

# The usual words for false and true.
BOOLEAN_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))

# What `to_categories` replaces whole, with "" for missing.
CATEGORY_SPELLINGS = types.MappingProxyType(dict.fromkeys(MISSING_MARKERS, "") | _BOOLEANS)

_SPACES = (
    "\t\n\v\f\r \x85\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
# What `spell` does to spaces, as patterns and their replacements.
SPACE_RULES = (("\xa0", " "), (f"^[{_SPACES}]+|[{_SPACES}]+$", ""))
# A string with one of these is put in Unicode's composed form, NFC.
COMBINING = r"[\p{Mn}\p{Mc}\x{1160}-\x{11FF}]"
# One gap makes pandas write every code of a column as a float. 1.000 may be a thousand.
CODE_RULE = (r"^(-?\d+)[.,](?:0|00|0000+)$", r"\1")


def spell(values: pa.Array) -> pa.Array:
    """Single values as stripped strings, with plain spaces and composed accents. 3.0 is "3"."""
    if values.type == cells.MIXED:
        values = values.flatten()[0]
    if pa.types.is_list(values.type):
        cells.refuse(cells.mask(values.is_valid()), values, "is a list, not a single value.")
        return pa.nulls(len(values), pa.string())
    if pa.types.is_floating(values.type):
        values = cells.blank_out(values, pc.is_nan(values))
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        integers = cells.blank_out(values, pc.invert(whole)).cast(pa.int64(), safe=False)
        return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))
    if values.type != pa.string():
        return values.cast(pa.string())
    if values.nbytes > limits.FIELD_BYTES:
        too_long = cells.mask(pc.greater(pc.binary_length(values), limits.FIELD_BYTES))
        cells.refuse(
            too_long, values, f"exceeds the limit of {limits.FIELD_BYTES:,} bytes a field."
        )
    highest = np.frombuffer(values.buffers()[2] or b"", np.uint8).max(initial=0)
    if highest < 0x80:
        return pc.ascii_trim_whitespace(values)
    if cells.may_contain(values, b"\xa0"):
        values = pc.replace_substring(values, *SPACE_RULES[0])
    values = pc.utf8_trim(values, _SPACES)
    if highest < 0xCC:  # The first byte of the first combining mark.
        return values
    decomposed = cells.matches(values, COMBINING)
    if not decomposed.any():
        return values
    # Arrow's utf8_normalize decomposes, but not every release composes.
    composed = [unicodedata.normalize("NFC", s) for s in values.filter(decomposed).to_pylist()]
    return pc.replace_with_mask(values, pa.array(decomposed), pa.array(composed, pa.string()))


def without(strings: pa.Array, markers: Iterable[str]) -> pa.Array:
    """With null in place of the markers."""
    marked = pc.is_in(strings, pa.array(markers, pa.string()))
    return cells.blank_out(strings, marked) if marked.true_count else strings


def replace(strings: pa.Array, mapping: Mapping[str, str]) -> pa.Array:
    """Replaces the values that are keys of `mapping`."""
    if not mapping:
        return strings
    positions = pc.index_in(strings, pa.array(list(mapping), pa.string()))
    if positions.null_count == len(strings):
        return strings
    return pc.coalesce(pa.array(list(mapping.values())).take(positions), strings)


def boolean_synonyms(booleans: tuple[str, str] | None) -> dict[str, str]:
    """From each way to write false and true to a column's own two, if it has them."""
    return {
        spelling: own
        for words in (*BOOLEAN_WORDS, ("0", "1"))
        for word, own in zip(words, booleans or (), strict=False)
        for spelling in (word, word.title(), word.upper())
    }


def to_text(values: pa.Array) -> pa.Array:
    """Spelled strings, with null for a missing one."""
    return without(spell(values), MISSING_MARKERS)


def to_categories(values: pa.Array, *, plain_codes: bool) -> pa.Array:
    """As `to_text`, with one spelling for booleans and, if `plain_codes`, for 3 and 3.0."""
    text = replace(to_text(values), _BOOLEANS)
    if not (plain_codes and cells.may_contain(text, b".0", b",0")):
        return text
    distinct = text.dictionary_encode()
    return pc.replace_substring_regex(distinct.dictionary, *CODE_RULE).take(distinct.indices)

"""How any value becomes a tidy string. The rules are RE2 patterns, so that a graph can use them."""

from __future__ import annotations

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.formats import cells, limits

MISSING_MARKERS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "<NA>")

_SPACES = (
    "\t\n\v\f\r \x85\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
# What `normalize` does to spaces, as patterns and their replacements.
SPACE_RULES = (("\xa0", " "), (f"^[{_SPACES}]+|[{_SPACES}]+$", ""))
# A string with one of these is put in Unicode's composed form, NFC.
COMBINING = r"[\p{Mn}\p{Mc}\x{1160}-\x{11FF}]"
# From the full-width digits, letters and signs of East Asian text to ASCII's.
NARROW = {0x3000: ord(" "), **{point: point - 0xFEE0 for point in range(0xFF01, 0xFF5F)}}


def normalize(values: pa.Array) -> pa.Array:
    """Single values as stripped strings, with plain spaces and composed accents. 3.0 is "3"."""
    if values.type == cells.MIXED:
        values = values.flatten()[0]
    if pa.types.is_list(values.type):
        cells.refuse(cells.mask(values.is_valid()), values, "is a list, not a single value.")
        return pa.nulls(len(values), pa.string())
    if pa.types.is_floating(values.type):
        return cells.floats_as_text(values)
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


def to_text(values: pa.Array) -> pa.Array:
    """Normalised strings, with null for a missing one."""
    return cells.without(normalize(values), MISSING_MARKERS)


def narrow(text: pa.Array) -> pa.Array:
    """With ASCII for full-width characters. That suits numbers, dates and times, and not text."""
    if not cells.may_contain(text, b"\xef", b"\xe3"):
        return text
    wide = cells.matches(text, r"[\x{3000}\x{FF01}-\x{FF5E}]")
    narrowed = [each.translate(NARROW) for each in text.filter(wide).to_pylist()]
    return pc.replace_with_mask(text, pa.array(wide), pa.array(narrowed, pa.string()))


def is_tidy(value: object) -> bool:
    """Whether a Python value is a string that `normalize` would surely leave as it is."""
    if type(value) is not str:
        return False
    return value.isascii() and value == value.strip() and len(value) <= limits.FIELD_BYTES

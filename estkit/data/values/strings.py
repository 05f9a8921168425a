"""Categories and text."""

from __future__ import annotations

import types
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import limits
from estkit.data.values import cells

MISSING_MARKERS = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "<NA>")

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}

# What `to_categories` respells, with "" for missing, so that a served model can do the same.
CATEGORY_SPELLINGS = types.MappingProxyType(dict.fromkeys(MISSING_MARKERS, "") | _BOOLEANS)

_COMBINING = r"[\p{Mn}\p{Mc}\x{1160}-\x{11FF}]"


def spell(values: pa.Array) -> pa.Array:
    """Single values as stripped strings, with plain spaces and composed accents. 3.0 is "3"."""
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
    if np.frombuffer(values.buffers()[2] or b"", np.uint8).max(initial=0) < 0x80:
        return pc.ascii_trim_whitespace(values)
    values = pc.utf8_trim_whitespace(pc.replace_substring(values, "\N{NO-BREAK SPACE}", " "))
    decomposed = cells.matches(values, _COMBINING)
    if not decomposed.any():
        return values
    # Arrow's utf8_normalize decomposes, but not every release composes.
    composed = [unicodedata.normalize("NFC", s) for s in values.filter(decomposed).to_pylist()]
    return pc.replace_with_mask(values, pa.array(decomposed), pa.array(composed, pa.string()))


def without(strings: pa.Array, markers: tuple[str, ...]) -> pa.Array:
    marked = pc.is_in(strings, pa.array(markers, pa.string()))
    return cells.blank_out(strings, marked) if marked.true_count else strings


def replace(strings: pa.Array, mapping: dict[str, str]) -> pa.Array:
    """Replaces the values that are keys of `mapping`."""
    positions = pc.index_in(strings, pa.array(list(mapping), pa.string()))
    if positions.null_count == len(strings):
        return strings
    return pc.coalesce(pa.array(list(mapping.values())).take(positions), strings)


def to_text(values: pa.Array) -> pa.Array:
    return without(spell(values), MISSING_MARKERS)


def to_categories(values: pa.Array) -> pa.Array:
    return replace(to_text(values), _BOOLEANS)

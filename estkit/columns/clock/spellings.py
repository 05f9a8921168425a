"""Times of day, read as 20:30:00 with any fraction. The forms are RE2 patterns for every route."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns.number import spellings as numbers
from estkit.formats import cells

_HOURS_MINUTES = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
OF_24_HOURS = rf"(?:{_HOURS_MINUTES}|24:00(?::00)?)"
OF_12_HOURS = rf"(?:{_HOURS_MINUTES}|(?:0?\d|1[0-2])(?:\.[0-5]\d)?)[ \x{{202F}}]?(?i:[ap]\.?m\.?)"
FORM = f"^(?:{OF_24_HOURS}|{OF_12_HOURS})$"
# Of any such time, or of "".
FIELDS = r"(?i)^(?P<hour>\d*)[:.]?(?P<minute>\d*):?(?P<second>[\d.]*)\PL?(?P<half>[ap]?).*$"
NOT_A_TIME = "is not a time of day. Write it as 20:30 or 8:30 PM, or leave it empty."


def to_times(values: pa.Array) -> pa.Array:
    """With null for a missing one."""
    text = numbers.tidy(values)
    cells.refuse(cells.mask(text.is_valid()) & ~cells.matches(text, FORM), values, NOT_A_TIME)
    distinct = text.dictionary_encode()
    hour, minute, second, half = pc.extract_regex(distinct.dictionary, FIELDS).flatten()
    hours = hour.cast(pa.int64()).to_numpy()
    is_of_12 = cells.matches(half, ".") & (hours <= 12)
    hours = np.where(is_of_12, hours % 12 + 12 * cells.matches(half, "[pP]"), hours)
    second = pc.replace_substring_regex(second, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
    fields = (pc.ascii_lpad(each, 2, "0") for each in (pa.array(hours).cast("str"), minute, second))
    return pc.binary_join_element_wise(*fields, ":").take(distinct.indices)

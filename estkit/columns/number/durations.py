"""Durations, read as seconds: 1:20:05, 1 days 02:00:00, PT1H20M and 1h 20m."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.formats import cells

# The units of a column of durations. They differ in what 3:45 is; to the first, it is an error.
THREE_FIELDS, MINUTES_FIRST, HOURS_FIRST = UNITS = ("h:mm:ss", "m:ss", "h:mm")

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
# A lone capital is no name: 3M may be months, and 3D a code.
_NAMES = {
    "w": "weeks?|wks?",
    "d": "days?",
    "h": "hours?|hrs?",
    "m": "minutes?|mins?",
    "s": "seconds?|secs?",
    "ms": "msecs?",
}
_AMOUNT = r"\d+(?:\.\d+|,\d\d?)?"
_SIGN, _SIXTIETHS = "(?P<sign>[-+]?)", r"[0-5]\d"
_HMS = rf"(?P<h>\d+):(?P<m>{_SIXTIETHS}):(?P<s>{_SIXTIETHS}(?:[.,]\d+)?)"
_NAMED = {u: rf"(?P<{u}>{_AMOUNT}) ?(?:{u}|(?i:{names})\.?)" for u, names in _NAMES.items()}
_ISO = {u: rf"(?:(?P<{u}>\d+(?:[.,]\d+)?){u.upper()})?" for u in "wdhms"}
_FORMS = (
    _SIGN + _HMS,
    rf"(?P<d>-?\d+) days?,? \+?{_HMS}",  # In -1 days +23:00:00, only the days are negative.
    rf"{_SIGN}(?P<m>\d+):(?P<s>{_SIXTIETHS}[.,]\d+)",
    rf"{_SIGN}(?P<h>\d+)h ?(?P<m>{_SIXTIETHS})",
    _SIGN + "".join(f"(?:{named},? ?)?" for named in _NAMED.values()),
    "{sign}P{w}{d}(?:T{h}{m}{s})?".format(sign=_SIGN, **_ISO),
)
_BY_UNIT = {
    MINUTES_FIRST: [rf"{_SIGN}(?P<m>\d+):(?P<s>{_SIXTIETHS})"],
    HOURS_FIRST: [rf"{_SIGN}(?P<h>\d+):(?P<m>{_SIXTIETHS})"],
}


def to_seconds(text: pa.Array, unit: str) -> pa.Array:
    """With null for what is no duration."""
    seconds, left = np.full(len(text), np.nan), cells.matches(text, r"^[-+]?(PT?)?\d")
    for form in (*_BY_UNIT.get(unit, ()), *_FORMS):
        if left.any() and (found := left & cells.matches(text, f"^{form}$")).any():
            seconds[found] = _total(pc.extract_regex(text.filter(found), f"^{form}$"))
            left &= ~found
    return pa.array(seconds, from_pandas=True)


def for_column(seconds: pa.Array, unit: str | None) -> pa.Array:
    """Typed durations, with their unit spelled out where they could pass for days or minutes."""
    if unit in (None, *UNITS):
        return seconds
    return pc.binary_join_element_wise(seconds.cast(pa.string()), "s", " ")


def _total(parts: pa.StructArray) -> np.ndarray:
    fields = {field.name: each for field, each in zip(parts.type, parts.flatten(), strict=True)}
    total = np.zeros(len(parts))
    for name, size in _SECONDS.items():
        if name in fields:
            amounts = pc.replace_substring(pc.ascii_lpad(fields[name], 1, "0"), ",", ".")
            total += size * amounts.cast(pa.float64()).to_numpy()
    if "sign" in fields:
        return np.where(cells.mask(pc.equal(fields["sign"], "-")), -total, total)
    return total

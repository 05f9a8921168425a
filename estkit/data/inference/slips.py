"""Finds values that are probably other spellings of a commoner one."""

from __future__ import annotations

from collections.abc import Iterable

from estkit.data.values.labels import likeness


def find(commonest_first: Iterable[str]) -> dict[str, str]:
    """From each slip to its usual spelling. Single letters are exempt: `a` and `A` may differ."""
    usual: dict[str, str] = {}
    slips = {}
    for value in commonest_first:
        if usual.setdefault(likeness(value), value) != value and len(value) > 1:
            slips[value] = usual[likeness(value)]
    return slips

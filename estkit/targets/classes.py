"""Classes: which spellings are one class, and which are probably meant to be."""

from __future__ import annotations

import decimal
import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from estkit.errors import listing
from estkit.formats import cells
from estkit.formats.options import label_map_flag

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.0*|\.[0-9]*[1-9])?([eE][+-]?[0-9]{1,3})?")
_PADDED_NUMBER = re.compile(r"[+-]?[0-9]\.[0-9]+[eE][+-]?[0-9]{1,3}")


def identity(label: str) -> object:
    """What two spellings of one class share: 1 and 1.0, TRUE and true; but not 1.1 and 1.10."""
    if _NUMBER.fullmatch(label) or _PADDED_NUMBER.fullmatch(label):
        return decimal.Decimal(label)
    return label.lower() if label.lower() in ("true", "false") else label


def commonest_spellings(counts: Mapping[str, int]) -> list[str]:
    """Each class in its commonest spelling, and the commonest of those first."""
    spellings: dict[object, str] = {}
    for spelling in sorted(counts, key=lambda each: (-counts[each], each)):
        spellings.setdefault(identity(spelling), spelling)
    return list(spellings.values())


def _folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip(" .\"'") or label


def near_duplicates(commonest_first: Iterable[str]) -> dict[str, str]:
    """From each value to a commoner one that differs only in case or punctuation.

    Single letters are exempt: `a` and `A` may well differ.
    """
    usual: dict[str, str] = {}
    pairs = ((value, usual.setdefault(_folded(value), value)) for value in commonest_first)
    return {value: commoner for value, commoner in pairs if commoner != value and len(value) > 1}


class ClassIndex:
    """Looks labels up among the classes, and explains those that are not there."""

    def __init__(self, classes: Sequence[str], label_map: Mapping[str, str]) -> None:
        self._classes = classes
        self._label_map = label_map
        self._exact = {name: index for index, name in enumerate(classes)}
        self._respelled = {identity(name): index for index, name in enumerate(classes)}

    def __call__(self, labels: pa.Array) -> pa.Array:
        encoded = labels.dictionary_encode()
        seen = encoded.dictionary.to_pylist()
        indices = [
            self._exact[name] if name in self._exact else self._respelled.get(identity(name))
            for name in seen
        ]
        if None in indices:
            unknown = [name for name, index in zip(seen, indices, strict=True) if index is None]
            raise cells.BadCell(pc.index(labels, unknown[0]).as_py(), self._explain(unknown))
        return pa.array(indices, pa.int64()).take(encoded.indices)

    def _explain(self, unknown: list[str]) -> str:
        alike = {_folded(name): name for name in self._classes}
        fixes = {name: alike[_folded(name)] for name in unknown if _folded(name) in alike}
        if len(fixes) == len(unknown):
            fix = f"To read them as the same, pass {label_map_flag({**self._label_map, **fixes})}"
        else:
            near = difflib.get_close_matches(unknown[0][:100], self._classes[:1000], 1)
            example = label_map_flag({unknown[0][:100]: near[0] if near else "KNOWN_LABEL"})
            fix = f"Correct the file, or map each to a known label: {example}"
        return (
            f"unknown label{'s' * (len(unknown) > 1)} {listing(name[:60] for name in unknown)}.\n"
            f"The known labels are {listing(self._classes, 20)}.\n{fix}"
        )

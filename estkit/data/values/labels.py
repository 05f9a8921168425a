"""Labels: their spelling, their lists and their class indices."""

from __future__ import annotations

import decimal
import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data.options import label_map_flag
from estkit.data.values import cells, lists, strings
from estkit.errors import listing

SEPARATORS = ",;|"
FILL_IN = "Fill it in, or remove the row if it is no example (units, totals)."

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.0*|\.[0-9]*[1-9])?([eE][+-]?[0-9]{1,3})?")
_PADDED_NUMBER = re.compile(r"[+-]?[0-9]\.[0-9]+[eE][+-]?[0-9]{1,3}")


def identity(label: str) -> object:
    """What two spellings of one class share: 1 and 1.0, TRUE and true; but not 1.1 and 1.10."""
    if _NUMBER.fullmatch(label) or _PADDED_NUMBER.fullmatch(label):
        return decimal.Decimal(label)
    return label.lower() if label.lower() in ("true", "false") else label


def likeness(label: str) -> str:
    """What labels share that differ only as typing slips do."""
    return unicodedata.normalize("NFKC", label).casefold().strip(" .\"'") or label


def single(values: pa.Array, label_map: Mapping[str, str], known: Iterable[str] = ()) -> pa.Array:
    """One label a row. A marker such as NA is a missing label, unless it is a known class."""
    text = strings.replace(strings.spell(values), dict(label_map))
    markers = set(strings.MISSING_MARKERS).difference(known, label_map.values())
    absent = cells.mask(strings.without(text, tuple(markers)).is_null())
    if absent.any():
        row = int(absent.argmax())
        if not (marker := text[row].as_py()):
            raise cells.BadCell(row, f"the label is missing. {FILL_IN}")
        raise cells.BadCell(
            row,
            f"the label is missing ({marker!r}). {FILL_IN} "
            f"If that is a class, pass {label_map_flag({**label_map, marker: marker})}.",
        )
    return text


def several(
    values: pa.Array, label_map: Mapping[str, str], separator: str
) -> tuple[pa.Array, np.ndarray]:
    """The labels of all rows in one array, and how many each row has. An empty cell has none."""
    if pa.types.is_list(values.type) or values.null_count == len(values):
        missing = cells.mask(values.is_null())
        cells.refuse(missing, values, "is a missing label. Write [] for a row that has none.")
    listed = lists.as_lists(values, separator)
    counts = lists.lengths(listed)
    with lists.blaming_rows(counts):
        items = strings.replace(strings.spell(listed.flatten()), dict(label_map))
        empty = cells.mask(strings.without(items, ("",)).is_null())
        cells.refuse(empty, items, "is an empty entry in a list of labels. Correct the list.")
    return items, counts


def separator_pattern(given: str | None, candidates: Iterable[str]) -> str:
    """A regular expression for the separator that was given, else for any of the candidates."""
    separators = [given] if given else list(candidates)
    escaped = ("".join(f"\\x{{{ord(c):x}}}" for c in separator) for separator in separators)
    return rf"\s*(?:{'|'.join(escaped)})\s*" if separators else r"\x00"


def refuse_misaligned(tags: np.ndarray, steps: np.ndarray, sequence: str) -> None:
    if (tags != steps).any():
        row = int((tags != steps).argmax())
        raise cells.BadCell(
            row, f"{tags[row]} tags for the {steps[row]} steps of {sequence!r}. Give one a step."
        )


@final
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
        alike = {likeness(name): name for name in self._classes}
        fixes = {name: alike[likeness(name)] for name in unknown if likeness(name) in alike}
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

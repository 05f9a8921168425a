"""Chooses how to read the label, from the values of its column."""

from __future__ import annotations

import collections
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.columns import lists, strings
from estkit.columns.conventions import DECIMAL, Convention
from estkit.columns.number import spellings as numbers
from estkit.data.inference import integers
from estkit.data.inference.kinds import few_strays
from estkit.data.schema import Task
from estkit.errors import UsageError, warn_once
from estkit.formats import cells, names
from estkit.formats.chunk import Chunk
from estkit.targets import classes, labels

_MOST_VALUES = 50_000


class Plan(NamedTuple):
    """How to read the label. MULTICLASS stands for BINARY too, until the classes are counted."""

    task: Task
    note: str = ""
    separator: str | None = None
    aligned_with: str | None = None


def choose(
    chunks: Iterator[Chunk], name: str, given: Task | None, inputs: Sequence[str], marks: Convention
) -> Plan:
    """Reads as far as it needs. `inputs` are the first chunk's columns that tags may follow."""
    first = next(chunks)
    options = first.source.options
    if given in (Task.BINARY, Task.MULTICLASS, Task.REGRESSION):
        return Plan(given)
    is_fasttext = first.source.text_format == "fasttext"
    if given is Task.TAGGING or not (given or is_fasttext):
        with first.locating(name):
            sequence = _aligned(
                first, name, inputs, given is Task.TAGGING or first.source.text_format == "conll"
            )
        if sequence:
            return Plan(Task.TAGGING, "", options.label_separator or " ", sequence)
        if given:
            raise UsageError(
                f"{first.source.name}: for tagging, {name!r} must hold one tag for each step of "
                "another column. Give both as lists, or as words separated by spaces."
            )
    if options.label_separator:
        return Plan(Task.MULTILABEL, separator=options.label_separator)

    counts: collections.Counter[str] = collections.Counter()
    typed = False
    for chunk in itertools.chain([first], chunks):
        with chunk.locating(name):
            values = chunk.values(chunk.find(name, "label"))
            if lists.are_lists(values):
                return Plan(Task.MULTILABEL)
            text = cells.replace(strings.normalize(values), options.label_map)
        text = cells.without(text, ("",)).drop_null()
        counts.update(cells.tally(pc.utf8_slice_codeunits(text, 0, 500)))
        typed = typed or cells.is_number(values.type)
        if len(counts) > _MOST_VALUES:
            break
    if is_fasttext and not given:
        several = any(" " in value for value in counts)
        return Plan(Task.MULTILABEL, separator=" ") if several else Plan(Task.MULTICLASS)
    if given:
        used = (mark for mark in labels.SEPARATORS + " " if any(mark in value for value in counts))
        return Plan(given, separator=next(used, None))
    decimal = options.decimal
    if not decimal and any("," in value or "." in value for value in counts):
        decimal = marks.of_others(first, first.find(name))
    for separator in labels.SEPARATORS:
        if any(separator in value for value in counts) and _are_lists(
            counts, separator, decimal == ","
        ):
            example = cells.show(next(value for value in counts if separator in value))
            warn_once(
                f"The label {name!r} is split at {separator!r}, so {example} is several labels. "
                "To confirm that, pass --task multilabel; else --task multiclass or regression."
            )
            return Plan(Task.MULTILABEL, f"split at {separator!r} (else pass --task)", separator)
    if given_mark := "." if typed else options.decimal:
        return _single(name, counts, lambda _: given_mark)
    return _single(name, counts, functools.partial(DECIMAL.alone, decimal))


def _aligned(chunk: Chunk, name: str, inputs: Sequence[str], certain: bool) -> str | None:
    """The column whose sequences are as long as the label's, if there is one."""
    values = chunk.values(chunk.find(name, "label"))[:1000]
    separator = labels.any_of([chunk.source.options.label_separator or " "])
    listed = lists.are_lists(values)
    tags = cells.lengths(lists.as_lists(values, separator))
    if not certain and (tags.max() < 2 or (not listed and (tags.mean() < 2 or np.ptp(tags) < 2))):
        return None
    scores = {}
    for candidate in inputs:
        column = chunk.raw(candidate)[:1000]
        if cells.is_readable(column.type):
            with chunk.locating(candidate):
                steps = cells.lengths(lists.as_lists(column))
            # Rows of one step say little: every number and category is as long.
            telling = (tags > 1) | (steps > 1) if tags.max() > 1 else tags > 0
            is_list = pa.types.is_list(column.type)
            scores[candidate] = ((steps == tags)[telling].sum() / max(telling.sum(), 1), is_list)
    best = max(sorted(scores, key=names.fold), key=scores.__getitem__, default=None)
    needed = 0.3 if certain else 0.6 if listed else 0.9
    return best if best is not None and scores[best][0] >= needed else None


def _are_lists(counts: collections.Counter[str], separator: str, decimal_comma: bool) -> bool:
    """Whether values with the separator are combinations of labels that also occur elsewhere."""
    split = [[part.strip() for part in value.split(separator)] for value in counts]
    joined = [parts for parts in split if len(parts) > 1]
    if len({len(parts) for parts in split}) == 1:
        return False
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+)*(\.\d+)?", value) for value in counts):
        padded = any(re.match(r"0\d|.*\.", part) for parts in joined for part in parts)
        if padded or any(len(set(parts)) < len(parts) == 2 for parts in joined):
            return False  # 3,05 and 1,000 and 3,3 are numbers.
        ends = {parts[-1] for parts in joined}
        starts = {parts[0] for parts in split}
        alone = sum(count for value, count in counts.items() if "," not in value)
        could_be_decimals = all(len(parts) == 2 for parts in joined)
        if could_be_decimals and (
            decimal_comma
            or ends == {"5"}
            or alone < counts.total() / 4
            or len(ends - starts) > len(ends) / 2
        ):
            return False
    occurrences = collections.Counter(part for parts in split for part in set(parts))
    recurring = [occurrences[part] > 1 for parts in joined for part in parts]
    alone_too = any(parts[0] in counts or parts[-1] in counts for parts in joined)
    return sum(recurring) >= 0.6 * len(recurring) and (alone_too or len(joined) > len(occurrences))


def _single(name: str, counts: collections.Counter[str], decimal: cells.Choose) -> Plan:
    if len(counts) <= 20 and len({classes.identity(value) for value in counts}) <= 2:
        return Plan(Task.MULTICLASS)
    spelled, times = pa.array(list(counts)), np.array(list(counts.values()))
    try:
        parsed, words = numbers.parse(spelled, decimal)
    except cells.BadCell:  # Numbers either way. Reading them will ask about the decimal mark.
        return Plan(Task.REGRESSION)
    present = cells.mask(parsed.is_valid())
    found = parsed.drop_null().to_numpy()
    strays, fitting = times[words].sum(), times[present].sum()
    placeholders = len(found) > 20 and words.sum() <= 3 and fitting > strays
    if not (few_strays(fitting, strays) or placeholders):
        return Plan(Task.MULTICLASS)
    if not (np.isfinite(found).all() and (found == np.floor(found)).all()):
        return Plan(Task.REGRESSION)
    if any(re.fullmatch(r"0\d+", value) for value in counts):
        return Plan(Task.MULTICLASS, "codes with leading zeros (else pass --task regression)")
    histogram: collections.Counter[int] = collections.Counter()
    for value, count in zip(found, times[present], strict=True):
        histogram[int(value)] += int(count)
    are_classes, reason = (
        (True, "numbers") if len(histogram) <= 2 else integers.are_classes(name, histogram)
    )
    if are_classes:
        return Plan(Task.MULTICLASS, f"{reason} (else pass --task regression)")
    return Plan(Task.REGRESSION, f"{reason} (else pass --task multiclass)")

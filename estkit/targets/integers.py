"""Tells integer labels that name classes from those that measure something."""

from __future__ import annotations

import numpy as np

from estkit.columns import name_hints
from estkit.formats import names


def are_classes(name: str, histogram: dict[int, int]) -> tuple[bool, str]:
    """The verdict on three or more different integers, and the reason for it."""
    values = sorted(histogram)
    counts = np.array([histogram[value] for value in values])
    span = values[-1] - values[0] + 1
    dense = len(values) >= 0.8 * span
    numbered = dense and -1 <= values[0] <= 1

    if numbered and len(values) == 3:
        return True, "numbered like classes"
    for word in reversed(names.words(name)):  # In "user_rating" the last word is what counts.
        if word in name_hints.QUANTITIES:
            return False, "named like a quantity"
        if word in name_hints.CLASSES and (counts.mean() >= 1.5 or len(values) <= 20):
            return True, "named like a class"
    if counts.mean() < 2 and not (numbered and len(values) <= 4):
        return False, "values seldom repeat"
    if numbered and (len(values) <= 4 or {"label", "labels"} & set(names.words(name))):
        return True, "numbered like classes"
    if _has_one_peak(counts):
        return False, "values cluster around a peak"
    if not dense and counts[0] > 5 * counts[-1] and _falls(counts):
        return False, "values tail off like counts"
    if numbered:
        return True, "numbered like classes"
    if (len(values) <= 12 and counts.mean() >= 4) or (span > 3 * len(values) and counts.min() >= 5):
        return True, "few values, often repeated"
    return False, "many different values"


def _has_one_peak(counts: np.ndarray) -> bool:
    """Whether the histogram rises from a thin tail and falls to another, as measurements do."""
    if len(counts) < 5 or counts.sum() < 30:
        return False
    bins = np.array([part.mean() for part in np.array_split(counts, min(len(counts), 10))])
    variation = np.abs(np.diff(bins, prepend=0, append=0)).sum()
    return bool(variation <= 2.2 * bins.max() and max(bins[0], bins[-1]) < bins.max() / 3)


def _falls(counts: np.ndarray) -> bool:
    return bool(np.maximum(np.diff(counts), 0).sum() <= 0.2 * counts.max())

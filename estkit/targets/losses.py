"""Which values of a numeric label are learnt, which loss suits it, and which it cannot have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from estkit.columns.statistics import Sample, tame_range
from estkit.errors import UsageError, warn_once
from estkit.formats import names
from estkit.targets.base import Label, LabelItems

# The least skewness at which counts, and other amounts, get a log link.
_SKEW_OF_COUNTS, _SKEW_OF_AMOUNTS = 0.2, 1.0
# Of the ninth decile to the first. A few high values make no long tail of a narrow label.
_LEAST_RATIO = 2.5
_TOP_OF_A_RATING, _LEAST_SHARE_AT_THE_TOP = 10, 0.03
_RATINGS = {"grade", "level", "quality", "rating", "relevance", "score", "stars"}
_FEWEST_IN_A_GROUP, _LEAST_SHARE_OF_A_GROUP = 10, 0.005


def learnt_range(values: np.ndarray, keep_wild: bool = False) -> tuple[float, float]:
    """The limits beyond which a label is taken for a mistake."""
    return (-np.inf, np.inf) if keep_wild or _has_far_group(values) else tame_range(values)


def _has_far_group(values: np.ndarray) -> bool:
    """Slips are rare, and a code for "unknown" is one value. More are a kind of row."""
    low, high = tame_range(values)
    distinct = len(np.unique(values[(values < low) | (values > high)]))
    return distinct >= max(_FEWEST_IN_A_GROUP, _LEAST_SHARE_OF_A_GROUP * len(values))


def choose(
    label: Label,
    given: str | None,
    read: Callable[[], Iterable[LabelItems]],
    keep_wild: bool = False,
) -> str:
    """Checks the `given` loss, or picks one. `read` gives all the labels, each time anew."""
    width = label.width or 1

    def batches() -> Iterator[np.ndarray]:
        return (each.values.reshape(-1, width)[each.row_weights > 0] for each in read())

    sample = Sample(width)
    for values in batches():
        sample.add(values)
    low, high = np.transpose([learnt_range(each, keep_wild) for each in sample.rows().T])
    if not keep_wild and any(map(_has_far_group, sample.rows().T)):
        warn_once(
            f"Some values of {label.name!r} lie far from all the others. They are many and varied, "
            "so they are learnt. If they are mistakes, such as in the unit, correct them."
        )
    # Of all the rows, since a sample could miss the one that rules a loss out.
    lowest = min(values[values >= low].min(initial=np.inf) for values in batches())
    if lowest < 0 if given == "poisson" else given == "gamma" and lowest <= 0:
        needs = "above 0" if given == "gamma" else "of 0 or more"
        raise UsageError(
            f"The {given} loss needs labels {needs}, and {label.name!r} has {lowest:g}. "
            f"Correct that, or train anew with --loss {'squared' if lowest else 'poisson'}."
        )
    if given or lowest < 0:
        return given or "squared"
    is_tame = (low <= sample.rows()) & (sample.rows() <= high)
    found = {
        _usual(label.name, values[kept], lowest)
        for values, kept in zip(sample.rows().T, is_tame.T, strict=True)
    }
    return next(each for each in ("squared", "poisson", "gamma") if each in found)


def _usual(name: str, values: np.ndarray, lowest: float) -> str:
    """For values of 0 or more."""
    if not values.size or not np.ptp(values):
        return "squared"
    skewness = np.mean(((values - values.mean()) / values.std()) ** 3)
    is_whole = (values == np.floor(values)).all()
    if is_whole and _is_rating(name, values):
        return "squared"
    if is_whole and lowest <= 1:
        least = _SKEW_OF_AMOUNTS if lowest else _SKEW_OF_COUNTS
        return "poisson" if skewness >= least else "squared"
    first, ninth = np.quantile(values, [0.1, 0.9])
    if skewness < _SKEW_OF_AMOUNTS or ninth < _LEAST_RATIO * first:
        return "squared"
    return "gamma" if lowest else "poisson"


def _is_rating(name: str, values: np.ndarray) -> bool:
    """A short scale. Counts start at 0 and thin out, where ratings pile up at the last step."""
    piles_up = np.sum(values == values.max()) > max(_LEAST_SHARE_AT_THE_TOP * len(values), 2)
    is_named = bool(_RATINGS.intersection(names.words(name)))
    return values.max() <= _TOP_OF_A_RATING and bool(values.min() > 0 or piles_up or is_named)

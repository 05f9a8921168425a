"""Chooses the units to hold out. A unit is a set of rows that must stay on one side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from estkit.pipeline.holdout.keys import hashed

_USUAL_FRACTION = 0.1
_ENOUGH_VALIDATION_ROWS = 20_000


class Members(NamedTuple):
    """Pairs of a row, or of a unit, and a class that it has."""

    owners: np.ndarray
    classes: np.ndarray


def usual_fraction(rows: int) -> float:
    """Large files give up less."""
    return min(_USUAL_FRACTION, _ENOUGH_VALIDATION_ROWS / rows)


def at_random(sizes: np.ndarray, members: Members, fraction: float, seed: int) -> np.ndarray:
    """A mask of units with about `fraction` of the rows, and of those of each class.

    `sizes` has each unit's rows. A class that two units have is put on both sides, where that
    takes no other class from either.
    """
    order = np.argsort(hashed(seed, np.arange(len(sizes))), kind="stable")
    order = order[sizes[order] > 0]
    strata = _rarest_classes(len(sizes), members)[order]
    by_stratum = np.argsort(strata, kind="stable")
    held_out, owed = np.zeros(len(sizes), bool), 0.0
    for units in np.split(order[by_stratum], np.flatnonzero(np.diff(strata[by_stratum])) + 1):
        share = fraction * sizes[units].sum()
        owed += share  # What rounding leaves over goes to the next class.
        # One unit never stands for the whole class, and a very large one never for the share.
        candidates = units[sizes[units] <= max(1.5 * share, sizes[units].min())][: len(units) - 1]
        taken = candidates[: _nearest(np.cumsum(sizes[candidates]), owed)]
        held_out[taken] = True
        owed -= sizes[taken].sum()
    if not held_out.any() and len(order) > 1 and not len(members.owners):
        held_out[order[np.argmin(sizes[order])]] = True
    _put_classes_on_both_sides(held_out, order, sizes, members)
    return held_out


def latest(sizes: np.ndarray, times: np.ndarray, fraction: float) -> np.ndarray:
    """A mask of the latest units, with about `fraction` of the rows. Equal times stay together."""
    _, moments = np.unique(-times, return_inverse=True)
    rows = np.cumsum(np.bincount(moments, sizes))[:-1]
    return moments < max(_nearest(rows, fraction * sizes.sum()), min(len(rows), 1))


def _nearest(running_totals: np.ndarray, target: float) -> int:
    """How many to take for the total that is nearest to the target."""
    return int(np.argmin(np.abs(np.concatenate([[0], running_totals]) - target)))


def _rarest_classes(units: int, members: Members) -> np.ndarray:
    """For each unit, the rank of its rarest class. Units with no class come last."""
    ranks = np.argsort(np.argsort(np.bincount(members.classes), kind="stable"))
    rarest = np.full(units, len(ranks))
    np.minimum.at(rarest, members.owners, ranks[members.classes])
    return rarest


def _put_classes_on_both_sides(
    held_out: np.ndarray, order: np.ndarray, sizes: np.ndarray, members: Members
) -> None:
    """Moves the smallest units that will do. `members` is sorted by unit."""
    owners, classes = members
    totals = np.bincount(classes)
    held = np.bincount(classes[held_out[owners]], minlength=len(totals))
    counts = np.stack([totals - held, held])  # of units, by side and class
    lacking = np.argwhere((counts == 0) & (totals >= [[1], [2]]))  # Training's come first.
    if not len(lacking):
        return
    turn = np.zeros(len(sizes), np.int64)
    turn[order] = np.arange(len(order))
    by_class = owners[np.lexsort((turn[owners], sizes[owners], classes))]
    starts = np.concatenate([[0], np.cumsum(totals)])
    for side, missing in lacking:
        for unit in (
            () if counts[side, missing] else by_class[starts[missing] : starts[missing + 1]]
        ):
            own = classes[slice(*np.searchsorted(owners, [unit, unit + 1]))]
            # A class can be learnt without validation rows, but not without training rows.
            if (counts[1 - side, own] > 1).all() or (side == 0 and totals[missing] == 1):
                held_out[unit] = side
                counts[side, own] += 1
                counts[1 - side, own] -= 1
                break

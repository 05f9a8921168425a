"""Which key of a checkpoint is the shadow of which variable.

estkit names the shadow of `model/w` `model/w/ExponentialMovingAverage`. TensorFlow 1 puts the
variable scope of `apply_gradients` first, as in `model/model/w/ExponentialMovingAverage`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from estkit.errors import UsageError
from estkit.moving_average.shadows import SUFFIX


def shadow_keys(shapes: Mapping[str, list[int]]) -> dict[str, str]:
    """Each averaged variable's shadow, given the shape under every key of a checkpoint.

    >>> shadow_keys({"model/w": [2], "model/model/w/ExponentialMovingAverage": [2], "step": []})
    {'model/w': 'model/model/w/ExponentialMovingAverage'}
    """
    found: dict[str, str] = {}
    shadows = sorted(key for key in shapes if key.endswith(SUFFIX))
    # Longest first: in the scope "a", "a/a/w" takes "a/w", and so leaves "w" to "a/w".
    for shadow in sorted(shadows, key=len, reverse=True):
        stem = shadow.removesuffix(SUFFIX)
        names = [name for name in _variable_names(stem) if shapes.get(name) == shapes[shadow]]
        if free := [name for name in names if name not in found]:
            found[free[0]] = shadow
        elif stem in names:
            found[stem] = shadow
        elif names:
            raise UsageError(
                f"The checkpoint has both {found[names[0]]} and {shadow} for {names[0]}, so its "
                "raw weights are not known. Warm-start from it."
            )
    return found


def _variable_names(stem: str) -> Iterator[str]:
    """The variables that a shadow with this stem may follow, the likeliest first."""
    steps = stem.split("/")
    yield from ("/".join(steps[start:]) for start in range(len(steps)))
    # For a partitioned variable the scope is cut off at the wrong end: what follows the name is as
    # many of the last characters of "scope/name/part_0" as the scope has.
    if number := re.search(r"\d+$", stem):
        for end in range(len(steps) - 1, 0, -1):
            name, rest = "/".join(steps[:end]), "/".join(steps[end:])
            part = f"{name}/part_{number[0]}"
            if part.endswith(rest) or rest.endswith(part):
                yield name

"""Stands in for the decorator on each of Estimator's public symbols.

The original records names for TensorFlow's API generator, in a table that has since been removed,
and makes every symbol log "Use tf.keras instead" when first called. Neither is wanted here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

_Symbol = TypeVar("_Symbol")


def estimator_export(*names: str, v1: Sequence[str] | None = None) -> Callable[[_Symbol], _Symbol]:
    """A decorator that changes nothing."""
    return lambda symbol: symbol

"""Keeps libraries from loading others that take seconds, and that a command has no use for."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

# TensorFlow's last act is to import this, if it can. Everything else of Keras loads on first use.
KERAS = "keras.src.optimizers"
# LightGBM imports it for estimators of its own.
SKLEARN = "sklearn"


@contextlib.contextmanager
def without(module: str) -> Iterator[None]:
    """In the block, importing it fails at once, unless its package has loaded already."""
    if module.partition(".")[0] in sys.modules:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[module]

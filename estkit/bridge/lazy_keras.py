"""Starts TensorFlow without Keras, which imports SciPy, pandas and more where it finds them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

# TensorFlow's last act is to import this, if it can. Everything else of Keras loads on first use.
_PRELOADED = "keras.src.optimizers"


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """For a block that imports TensorFlow, in a program that restores no Keras objects."""
    if "keras" in sys.modules:
        yield
        return
    sys.modules[_PRELOADED] = None  # type: ignore[assignment]  # Importing it now fails at once.
    try:
        yield
    finally:
        del sys.modules[_PRELOADED]

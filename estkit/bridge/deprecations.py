"""Hides TensorFlow's deprecation notices, which a user cannot act on when the call is estkit's."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

_lock = threading.Lock()
_earlier_settings: list[bool] = []


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """A block, or a decorator. A notice that it hides still appears for the user's own later call.

    TensorFlow's `deprecation.silence` stays on after an error, or when two threads' blocks overlap.
    """
    from tensorflow.python.util import deprecation

    with _lock:
        _earlier_settings.append(deprecation._PRINT_DEPRECATION_WARNINGS)
        deprecation._PRINT_DEPRECATION_WARNINGS = False
    try:
        yield
    finally:
        with _lock:  # Whichever block ends last takes the setting that the first one found.
            deprecation._PRINT_DEPRECATION_WARNINGS = _earlier_settings.pop()

"""Tunes glibc's malloc and Python's garbage collector, so that they free memory less often."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import gc
import os
import platform
import threading
from collections.abc import Callable, Iterator, Mapping

_THRESHOLD = "MALLOC_MMAP_THRESHOLD_"
_MALLOPT_NUMBERS = {
    "MALLOC_TRIM_THRESHOLD_": -1,
    "MALLOC_TOP_PAD_": -2,
    _THRESHOLD: -3,
}
# In bytes, under the names of their environment variables.
LIMITS = dict(zip(_MALLOPT_NUMBERS, (128 << 20, 64 << 20, 32 << 20), strict=True))
# The padding is glibc's default. Its two thresholds rise by themselves as large blocks are freed,
# but never again after a call of mallopt. So they are left where that rise ends: fixed at their
# starting 128 KiB, every later array would be mapped and faulted in afresh.
_LIMITS_AFTERWARDS = dict(zip(_MALLOPT_NUMBERS, (64 << 20, 128 << 10, 32 << 20), strict=True))

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

_lock = threading.Lock()
_open_blocks = 0


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[Callable[[], object]]:
    """Raises the process's limits while any such block is open, unless the user has tuned them.

    TensorFlow takes every CPU tensor from malloc. By default glibc unmaps a thread's newest heap
    once it is empty, which is after every step, and the next step faults it in page by page.

    Yields a function that raises the mmap threshold again. TensorFlow 2.22 drops it to 128 KiB
    when a process first opens a `from_generator` dataset, which can be at any step.
    """
    global _open_blocks
    tuned = os.environ.keys() & LIMITS or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if tuned or platform.libc_ver()[0] != "glibc":
        yield lambda: None
        return
    libc = ctypes.CDLL(None)
    with _lock:
        if not _open_blocks:
            _set_limits(libc, LIMITS)
        _open_blocks += 1
    try:
        yield functools.partial(libc.mallopt, _MALLOPT_NUMBERS[_THRESHOLD], LIMITS[_THRESHOLD])
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _set_limits(libc, _LIMITS_AFTERWARDS)
                libc.malloc_trim(0)


@contextlib.contextmanager
def infrequent_gc() -> Iterator[None]:
    """Collects garbage less often: TensorFlow makes millions of objects, and keeps most."""
    atexit.register(gc.freeze)  # Or Python searches them all again as it exits.
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _set_limits(libc: ctypes.CDLL, limits: Mapping[str, int]) -> None:
    for name, size in limits.items():
        libc.mallopt(_MALLOPT_NUMBERS[name], size)

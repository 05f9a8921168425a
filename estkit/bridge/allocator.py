"""Keeps glibc from returning each training step's buffers to the system."""

from __future__ import annotations

import ctypes
import functools
import os
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MIB = {_M_TRIM_THRESHOLD: 128, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 32}
_USER_SETTINGS = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_TOP_PAD_", "MALLOC_MMAP_THRESHOLD_")


@functools.cache
def keep_freed_memory() -> None:
    """Applies to the whole process, and does nothing if the user has tuned these limits.

    TensorFlow takes every CPU tensor from malloc. By default glibc unmaps a thread's newest heap
    once it is empty, which is after every step, and the next step faults it in page by page.
    """
    tuned = any(name in os.environ for name in _USER_SETTINGS)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, mib in _MIB.items():
            libc.mallopt(option, mib << 20)

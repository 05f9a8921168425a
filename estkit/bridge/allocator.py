"""Keeps glibc from returning each training step's buffers to the system."""

from __future__ import annotations

import ctypes
import functools
import os
import platform

# Each limit under the name of its environment variable, with its number for mallopt.
LIMITS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 128 << 20),
    "MALLOC_TOP_PAD_": (-2, 64 << 20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20),
}


@functools.cache
def keep_freed_memory() -> None:
    """Applies to the whole process, and does nothing if the user has tuned these limits.

    TensorFlow takes every CPU tensor from malloc. By default glibc unmaps a thread's newest heap
    once it is empty, which is after every step, and the next step faults it in page by page.
    """
    tuned = any(name in os.environ for name in LIMITS)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, size in LIMITS.values():
            libc.mallopt(option, size)

"""What the driver asks of a worker, and the clock by which workers take turns."""

from __future__ import annotations

import dataclasses
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

Batch = dict[str, np.ndarray]

CLIP_NORM = 5.0
MARK = "speed: "  # Sets a worker's answers apart from whatever its libraries print.


@dataclasses.dataclass(frozen=True)
class Job:
    """One system training one model.

    Attributes:
        label: The job's name in the results.
        system: "estkit", "launcher", "stock", "keras" or "torch".
        model: The name of a function in that system's module.
        options: That function's arguments.
        batches: A file from `save_batches`, which is cycled through.
        warm_up: Steps before the first timed block.
        block: Steps in each timed block.
    """

    label: str
    system: str
    model: str
    options: dict[str, Any]
    batches: str
    warm_up: int
    block: int


def save_batches(path: Path, batches: list[Batch]) -> str:
    np.savez(path, **{f"{n}:{k}": v for n, batch in enumerate(batches) for k, v in batch.items()})
    return f"{path}.npz"


def load_batches(path: str) -> list[Batch]:
    batches: dict[str, Batch] = {}
    with np.load(path) as arrays:
        for name, value in arrays.items():
            number, key = name.split(":")
            batches.setdefault(number, {})[key] = value
    return list(batches.values())


class Clock:
    """Times blocks of steps, and between them waits until it is this worker's turn again."""

    def __init__(self, job: Job) -> None:
        # An Estimator prepares its graph twice: for a first step with summaries, and for the rest.
        self._lengths = iter([2, job.warm_up])
        self._block = job.block
        self._answer()

    def tick(self) -> None:
        """Call it after every step. It ends the process once the driver has seen enough."""
        now = time.perf_counter()
        self._longest, self._last = max(self._longest, now - self._last), now
        self._left -= 1
        if not self._left:
            self._answer(seconds=now - self._start, longest=self._longest)

    def _answer(self, **measured: float) -> None:
        print(MARK + json.dumps({**measured, "peak_mib": _peak_mib()}), flush=True)
        if not sys.stdin.readline():
            os._exit(0)
        self._left = next(self._lengths, self._block)
        self._start = self._last = time.perf_counter()
        self._longest = 0.0


def _peak_mib() -> float:
    if sys.platform == "linux":  # There, ru_maxrss would start at the driver's size.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

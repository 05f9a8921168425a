"""The progress bar, or a line now and then where standard error is not a terminal."""

from __future__ import annotations

import math
import os
import sys
import time

from tqdm import tqdm

_COUNTS = "{n_fmt}/{total_fmt} {unit} [{elapsed}, {remaining} left{postfix}]"
_LOG_SECONDS = 10.0


class Progress:
    """One run's progress on standard error."""

    def __init__(self, step: int, max_steps: int, unit: str = "steps") -> None:
        self._first_step = self._step = self._logged_step = step
        self._max_steps, self._unit = max_steps, unit
        self._started = self._logged = time.monotonic()
        self._notes = ""
        self._bar = None
        # tqdm draws nothing on a terminal that reports no size, as a container's may.
        if sys.stderr.isatty() and os.get_terminal_size(sys.stderr.fileno()).columns:
            self._bar = tqdm(
                total=max_steps,
                initial=step,
                unit=unit,
                bar_format="{percentage:3.0f}%|{bar}| " + _COUNTS,
                dynamic_ncols=True,
                miniters=1,
                smoothing=0,  # the mean rate, so that the time left includes evaluations
            )

    def show(self, step: int, notes: dict[str, float]) -> None:
        """Moves on to `step`, with these figures beside it."""
        self._step = min(step, self._max_steps)
        self._notes = ", ".join(f"{name} {value:.4g}" for name, value in notes.items())
        if self._bar is not None:
            self._bar.set_postfix_str(self._notes, refresh=False)
            self._bar.update(self._step - self._bar.n)
            return
        # The gaps grow with the run, which keeps the log of a long one short.
        gap = max(_LOG_SECONDS, math.sqrt(_LOG_SECONDS * (self._logged - self._started)))
        if time.monotonic() - self._logged >= gap:
            self._log()

    def close(self) -> None:
        """Leaves the last state on show."""
        if self._bar is not None:
            self._bar.close()
        elif self._step != self._logged_step:
            self._log()

    def _log(self) -> None:
        self._logged, self._logged_step = time.monotonic(), self._step
        line = tqdm.format_meter(
            self._step,
            self._max_steps,
            self._logged - self._started,
            bar_format="{percentage:3.0f}% " + _COUNTS,
            unit=self._unit,
            postfix=self._notes,
            initial=self._first_step,
        )
        print(line, file=sys.stderr, flush=True)

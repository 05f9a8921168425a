"""The real launcher, from the data file on, with a tick of the clock after each step."""

from __future__ import annotations

import tempfile
from typing import Any
from unittest import mock

from benchmarks.speed.jobs import Clock, Job
from estkit import pipeline
from estkit.data import ReadOptions
from estkit.training.steps import StepHook

_NEVER = 10**9


def text(job: Job, clock: Clock, path: str, label: str, names: Any, params: Any) -> None:
    finish_step = StepHook._finish_step

    def finish_and_tick(*arguments: Any) -> bool:
        clock.tick()
        return finish_step(*arguments)

    with mock.patch.object(StepHook, "_finish_step", finish_and_tick):
        pipeline.train(
            path,
            label,
            tempfile.mkdtemp(),
            read_options=ReadOptions(column_names=names),
            params=params,
            save_checkpoints_steps=_NEVER,  # The peers neither save nor evaluate.
            progress=False,
        )

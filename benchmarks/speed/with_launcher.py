"""estkit's own training loop, with a tick of the clock after each step."""

from __future__ import annotations

import tempfile
from typing import Any
from unittest import mock

from benchmarks.speed import estimator_inputs
from benchmarks.speed.jobs import Clock, Job
from estkit import DNNClassifier, pipeline, training
from estkit.data import ReadOptions
from estkit.training.steps import StepHook

_NEVER = 10**9


def text(job: Job, clock: Clock, path: str, label: str, names: Any, params: Any) -> None:
    """The whole launcher, from the data file on."""
    with _ticking(clock):
        pipeline.train(
            path,
            label,
            tempfile.mkdtemp(),
            read_options=ReadOptions(column_names=names),
            params=params,
            save_checkpoints_steps=_NEVER,  # The peers neither save nor evaluate.
            progress=False,
        )


def adult(job: Job, clock: Clock, **columns: Any) -> None:
    model = DNNClassifier(
        [128, 64], estimator_inputs.adult_columns(**columns), config=estimator_inputs.config()
    )
    with _ticking(clock):
        training.fit(
            model, lambda _: estimator_inputs.dataset(job), {}, max_steps=_NEVER, progress=False
        )


def _ticking(clock: Clock) -> Any:
    finish_step = StepHook._finish_step

    def tick_and_finish(*arguments: Any) -> bool:
        clock.tick()
        return finish_step(*arguments)

    return mock.patch.object(StepHook, "_finish_step", tick_and_finish)

"""What the chief, a worker and the evaluator each do during a run."""

from __future__ import annotations

import contextlib
import logging
import signal
import time

from estkit.training import checkpoints
from estkit.training.events import EventWriter
from estkit.training.job import Follower, Leader, Phase, wait_until
from estkit.training.progress import Progress
from estkit.training.recovery import recover
from estkit.training.roles import EVALUATOR
from estkit.training.scorer import CheckpointScorer
from estkit.training.steps import Observer
from estkit.training.trainer import Training, train

_QUIET_WAIT_SECONDS = 60.0

_log = logging.getLogger("estkit")


class Chief(Observer):
    """Trains, saves and reports, and scores too unless the cluster has an evaluator."""

    def __init__(
        self, run: Training, scorer: CheckpointScorer, job: Leader, show_progress: bool
    ) -> None:
        self._run = run
        self._scorer = scorer
        self._job = job
        self._show_progress = show_progress
        self._out_of_patience = False
        self._progress: Progress | None = None
        self._resources = contextlib.ExitStack()
        self._last_summary: tuple[int, float] | None = None

    def lead(self) -> int:
        """Brings the run as far as it goes, and returns the step of its last checkpoint."""
        run = self._run
        recover(run.model_dir)
        step = self._job.step = checkpoints.current_step(run.model_dir)
        with checkpoints.writing_to(run.model_dir):
            self._scorer.board.rewind(step)
        self.on_checkpoint(step)  # The last run may have died before it scored this one.
        if step < run.max_steps and not self.wants_stop():
            self._train(step)
            step = checkpoints.current_step(run.model_dir)
        self._job.step = step
        if not run.stop:
            self._job.phase = Phase.SCORING
            self._await_scores(step)
        return step

    def on_session(self) -> None:
        if self._job.phase is Phase.TRAINING and self._run.task.tasks("ps"):
            step = checkpoints.current_step(self._run.model_dir)
            _log.warning("Lost a parameter server. Training goes on from step %d.", step)
        self._job.phase = Phase.TRAINING
        if self._show_progress and self._progress is None:
            self._progress = Progress(self._job.step, self._run.max_steps)
            self._resources.callback(self._progress.close)

    def on_summary(self, step: int, summary: bytes) -> None:
        now, speed = time.perf_counter(), {}
        if self._last_summary is not None:
            last_step, then = self._last_summary
            speed["global_step/sec"] = (step - last_step) / (now - then)
        self._last_summary = step, now
        self._events.add(step, speed, summary)

    def on_checkpoint(self, step: int) -> None:
        if self._job.has_evaluator():
            self._scorer.board.reload()
        else:
            self._scorer.catch_up(self._run.max_steps)
        self._out_of_patience = self._scorer.out_of_patience

    def on_progress(self, step: int, loss: float) -> None:
        self._job.step = step
        if self._progress is not None:
            board, notes = self._scorer.board, {"loss": loss}
            if board.history:
                goal = board.goal
                notes[f"{goal.eval_set} {goal.metric}"] = goal.value(board.history[-1])
            self._progress.show(step, notes)

    def on_peer_stop(self) -> None:
        self._run.stop.signal = signal.SIGTERM  # A worker has no other reason.

    def wants_stop(self) -> bool:
        return self._out_of_patience or bool(self._run.stop)

    def _train(self, step: int) -> None:
        if not self._job.has_evaluator():
            self._scorer.prepare()
        if not self._run.task.tasks("ps"):
            self._job.phase = Phase.TRAINING  # In lockstep, the session needs every worker.
        with self._resources:
            self._events = EventWriter(self._run.model_dir, step)
            self._resources.callback(self._events.close)
            train(self._run, self, step)

    def _await_scores(self, step: int) -> None:
        def settled() -> bool:
            gone = self._job.has_left(EVALUATOR)
            self._scorer.board.reload()
            return gone or bool(self._run.stop) or self._scorer.next_due(step) is None

        if self._job.has_evaluator() and not wait_until(settled, _QUIET_WAIT_SECONDS):
            _log.warning("Waiting for the evaluator to score step %d.", step)
            wait_until(settled, self._run.timeout)
        if not self._run.stop:
            self._job.phase = Phase.STOPPING
            self._scorer.catch_up(step)


class Worker(Observer):
    """Only trains."""

    def __init__(self, run: Training, job: Follower) -> None:
        self._run = run
        self._job = job

    def work(self) -> None:
        """Waits for the chief, and trains until it is done."""
        run, job = self._run, self._job
        job.await_start(run.stop, run.timeout)
        if job.phase is Phase.TRAINING and job.step < run.max_steps:
            train(run, self, job.step)

    def on_session(self) -> None:
        self._job.poll()
        _log.info("%s joins training at step %d.", self._run.task.name, self._job.step)

    def on_progress(self, step: int, loss: float) -> None:
        self._job.poll()

    def wants_stop(self) -> bool:
        return self._job.phase > Phase.TRAINING or bool(self._run.stop)


def evaluate_until_job_ends(run: Training, scorer: CheckpointScorer, job: Follower) -> None:
    """The evaluator's part: scores checkpoints until the chief ends the job."""

    def dismissed() -> bool:
        phase = job.poll()
        if job.has_evaluator and phase in (Phase.TRAINING, Phase.SCORING):
            scorer.board.reload()  # A restarted chief may have rewound it.
            scorer.score_next(job.step if phase is Phase.SCORING else run.max_steps)
        return phase >= Phase.STOPPING or bool(run.stop)

    scorer.prepare()
    job.await_start(run.stop, run.timeout)
    wait_until(dismissed)

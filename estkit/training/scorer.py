"""Decides which checkpoints to score, scores them, and says when patience has run out."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from estkit.errors import UsageError, suggestion
from estkit.training import checkpoints
from estkit.training.checkpoints import Checkpoint
from estkit.training.evaluator import Evaluator
from estkit.training.events import EventWriter
from estkit.training.scoreboard import Goal, Scoreboard

EvalInputs = Mapping[str, Callable[[], tf.data.Dataset]]


class CheckpointScorer:
    """Works from the model directory alone, so a restart or another process can carry on."""

    def __init__(
        self,
        estimator: tf.estimator.Estimator,
        eval_inputs: EvalInputs,
        goal: Goal,
        *,
        patience: int | None,
        min_steps: int,
        every_steps: int | None,
        tolerance: float = 0.0,
    ) -> None:
        self._estimator = estimator
        self._eval_inputs = eval_inputs
        self._patience = patience
        self._min_steps = min_steps
        self._every_steps = every_steps or 1
        self._model_dir = Path(estimator.model_dir)
        self._evaluators: dict[str, Evaluator] = {}
        self._writers: dict[str, EventWriter] = {}
        self._resources = contextlib.ExitStack()
        self.board = Scoreboard(self._model_dir, goal, tolerance)

    @property
    def out_of_patience(self) -> bool:
        """Whether training should stop for want of a new best."""
        return (
            self._patience is not None
            and self.board.last_step >= self._min_steps
            and self.board.evaluations_since_best >= self._patience
        )

    def prepare(self) -> None:
        """Builds the evaluation graphs, so that a mistake in them shows before any training."""
        goal = self.board.goal
        for name, input_fn in self._eval_inputs.items():
            if name not in self._evaluators:
                evaluator = self._resources.enter_context(Evaluator(self._estimator, input_fn))
                if name == goal.eval_set and goal.metric not in evaluator.metric_names:
                    hint = suggestion(goal.metric, evaluator.metric_names)
                    raise UsageError(f"The model has no scalar metric {goal.metric!r}. {hint}")
                self._evaluators[name] = evaluator

    def next_due(self, final_step: int) -> Checkpoint | None:
        """The oldest checkpoint that awaits a score.

        One is due in each interval of the schedule, and at the end. So a checkpoint that a signal
        added in between is never scored, and changes nothing.
        """
        if not self._eval_inputs or self.out_of_patience:
            return None
        last, every = self.board.last_step, self._every_steps
        for checkpoint in checkpoints.committed(self._model_dir):
            scheduled = checkpoint.step // every > last // every
            if (scheduled or checkpoint.step >= final_step > last) and checkpoint.index.exists():
                return checkpoint
        return None

    def score_next(self, final_step: int) -> bool:
        """Scores the next checkpoint that is due, and returns whether there was one."""
        checkpoint = self.next_due(final_step)
        if checkpoint is not None:
            self.prepare()
            self._score(checkpoint)
        return checkpoint is not None

    def catch_up(self, final_step: int) -> None:
        """Scores every checkpoint that is due."""
        while self.score_next(final_step):
            pass

    def close(self) -> None:
        """Frees the sessions, and closes the event files."""
        self._resources.close()

    def _score(self, checkpoint: Checkpoint) -> None:
        with checkpoints.writing_to(self._model_dir):
            try:
                held = checkpoint.link_into(self.board.directory)
            except FileNotFoundError:
                if checkpoint.index.exists():
                    raise
                return  # The chief has rotated it away.
        metrics = {name: each.evaluate(held.path) for name, each in self._evaluators.items()}
        for name, values in metrics.items():
            del values["global_step"]
            scalars = {key: value for key, value in values.items() if not isinstance(value, list)}
            self._writer_of(name).add(held.step, scalars)
        with checkpoints.writing_to(self._model_dir):
            self.board.record({"step": held.step, "metrics": metrics})

    def _writer_of(self, name: str) -> EventWriter:
        if name not in self._writers:
            directory = Path(self._estimator.eval_dir(name))
            self._writers[name] = EventWriter(directory, self.board.last_step)
            self._resources.callback(self._writers[name].close)
        return self._writers[name]

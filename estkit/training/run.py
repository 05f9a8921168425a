"""`fit`: a whole training run, for whichever role this process has."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import numbers
from typing import Literal

import tensorflow as tf

from estkit.bridge import deprecations
from estkit.bridge.run_config import LocalConfig
from estkit.errors import UsageError
from estkit.training import cluster, role_loops
from estkit.training.checkpoints import Checkpoint
from estkit.training.job import Follower, Leader
from estkit.training.locking import lock, model_directory
from estkit.training.roles import Role, role
from estkit.training.scoreboard import Evaluation, Goal, Metrics
from estkit.training.scorer import CheckpointScorer, EvalInputs
from estkit.training.signals import stop_signals
from estkit.training.steps import checkpoint_interval
from estkit.training.trainer import Training, TrainInput

StopReason = Literal["max_steps", "patience", "signal", "ended"]

_log = logging.getLogger("estkit")


@dataclasses.dataclass(frozen=True)
class FitResult:
    """How a run stands.

    Attributes:
        global_step: The step of the last checkpoint.
        best_step: The step of the best checkpoint, or of the last if none has a defined score.
        best_checkpoint: Its path. None only if a signal came before the very first step.
        metrics: Its scores, by evaluation set.
        stop: Why training stopped. "ended" means that the input ran out, or that one of the
            model's hooks asked to stop.
        history: `{"step": ..., "metrics": ...}` for every evaluation, without array metrics.
    """

    global_step: int
    best_step: int
    best_checkpoint: str | None
    metrics: dict[str, Metrics]
    stop: StopReason
    history: list[Evaluation]


@deprecations.silenced()
def fit(
    estimator: tf.estimator.Estimator,
    train_input: TrainInput,
    eval_inputs: EvalInputs,
    *,
    max_steps: int,
    metric: str = "average_loss",
    higher_is_better: bool = False,
    patience: int | None = None,
    min_steps: int = 0,
    tolerance: float = 0.0,
    progress: bool = True,
) -> FitResult | None:
    """Trains in one session, scores each checkpoint and keeps the best. Calling it again resumes.

    Args:
        estimator: Any Estimator. Its RunConfig says how often to save and to write summaries.
        train_input: Returns the training batches from a `Position` on.
        eval_inputs: Named evaluation sets, each scored in full. The first picks the best
            checkpoint. With none, the last checkpoint is the best.
        max_steps: The global step at which to stop.
        metric: The metric that picks the best checkpoint; a resumed run must keep it. Ties go to
            the earlier one. If no score is finite, the last is taken, with a warning.
        higher_is_better: Its direction.
        patience: Stop after this many evaluations in a row without a new best.
        min_steps: Patience stops nothing before this step.
        tolerance: A checkpoint becomes the best if it falls short of every earlier score by less
            than this share.
        progress: Whether to show progress on standard error.

    Returns:
        The result on the chief, and None on a cluster's other tasks.

    >>> import estkit
    >>> rows = lambda: tf.data.Dataset.from_tensors(({"x": [-1.0, 1.0]}, [0, 1]))
    >>> estimator = tf.estimator.Estimator(estkit.dnn_model_fn, params={"hidden_units": [16]})
    >>> result = fit(estimator, lambda _: rows().repeat(), {"all": rows}, max_steps=50)
    >>> result.stop, result.metrics["all"]["accuracy"]
    ('max_steps', 1.0)
    """
    _check_arguments(eval_inputs, max_steps, patience, min_steps, tolerance)
    config, model_dir = estimator.config, model_directory(estimator.model_dir)
    task = Role() if isinstance(config, LocalConfig) else role()
    cluster.check_layout(task, config)
    if task.type == "ps":
        cluster.serve_parameters(model_dir)
        return None

    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_signals())
        run = Training(estimator, train_input, max_steps, task, stop)

        def open_scorer() -> CheckpointScorer:
            scorer = CheckpointScorer(
                estimator,
                eval_inputs,
                Goal(next(iter(eval_inputs), ""), metric, bool(higher_is_better)),
                patience=patience,
                min_steps=min_steps,
                tolerance=tolerance,
                every_steps=checkpoint_interval(config, task.trainers),
            )
            return stack.enter_context(contextlib.closing(scorer))

        if task.is_chief:
            stack.enter_context(lock(model_dir))
            leader = stack.enter_context(Leader(model_dir, task, stop))
            scorer = open_scorer()
            return _result(run, scorer, role_loops.Chief(run, scorer, leader, progress).lead())
        follower = stack.enter_context(Follower(model_dir, task))
        if task.type == "evaluator":
            role_loops.evaluate_until_job_ends(run, open_scorer(), follower)
        else:
            role_loops.Worker(run, follower).work()
    return None


def _check_arguments(
    eval_inputs: EvalInputs, max_steps: int, patience: int | None, min_steps: int, tolerance: float
) -> None:
    counts = [("max_steps", max_steps, 1), ("min_steps", min_steps, 0)]
    if patience is not None:
        counts.append(("patience", patience, 1))
    for name, value, least in counts:
        if not isinstance(value, numbers.Integral) or int(value) < least:
            raise UsageError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < 1):
        raise UsageError(f"tolerance must be 0 or more and below 1, not {tolerance!r}.")
    if patience is not None and not eval_inputs:
        raise UsageError("patience counts evaluations, so it needs a set in eval_inputs.")
    for name in eval_inputs:
        if not isinstance(name, str) or not name or set(name) & set("/\\"):
            raise UsageError(f"{name!r} cannot name an evaluation set: use text without slashes.")


def _result(run: Training, scorer: CheckpointScorer, step: int) -> FitResult:
    stop: StopReason
    if scorer.out_of_patience:
        stop = "patience"
    elif step >= run.max_steps and scorer.next_due(step) is None:
        stop = "max_steps"
    elif run.stop:
        stop = "signal"
    elif step:
        stop = "ended"
    else:
        raise UsageError("Training took no step: the training input has no examples.")
    board = scorer.board
    if board.best is None:
        last = Checkpoint(run.model_dir, step).path if step else None
        metrics = board.history[-1]["metrics"] if step and board.last_step == step else {}
        if board.history:
            _log.warning(
                "%s was undefined at every checkpoint, so the last is taken.", board.goal.metric
            )
        return FitResult(step, step, last, metrics, stop, board.history)
    best = Checkpoint(board.directory, board.best["step"])
    return FitResult(step, best.step, best.path, board.best["metrics"], stop, board.history)

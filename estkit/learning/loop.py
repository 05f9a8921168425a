"""The training loop for a plain graph: initialise or resume, step, summarise, save."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping
from typing import TypeAlias, final

import tensorflow as tf

from estkit.bridge import deprecations
from estkit.errors import UsageError
from estkit.files import PathLike
from estkit.learning.train_op import Default

v1 = tf.compat.v1

_FLAGS = ("should_log", "should_stop")

Session: TypeAlias = tf.compat.v1.Session
TrainStep: TypeAlias = Callable[
    [Session, tf.Tensor, tf.Variable, Mapping[str, tf.Tensor]], tuple[float, bool]
]


def train_step(
    sess: Session,
    train_op: tf.Tensor,
    global_step: tf.Variable,
    train_step_kwargs: Mapping[str, tf.Tensor],
) -> tuple[float, bool]:
    """Runs one step, and returns the loss and whether to stop.

    `train_step_kwargs` may hold the boolean tensors `should_log` and `should_stop`.
    """
    loss = sess.run(train_op)
    flags = {key: train_step_kwargs[key] for key in _FLAGS if key in train_step_kwargs}
    step, flags = sess.run([global_step, flags])
    if flags.get("should_log"):
        logging.getLogger("estkit").info("global step %d: loss = %s", step, loss)
    return loss, bool(flags.get("should_stop"))


@deprecations.silenced()
def train(
    train_op: tf.Tensor,
    logdir: PathLike | None,
    number_of_steps: int | None = None,
    *,
    train_step_fn: TrainStep = train_step,
    train_step_kwargs: Mapping[str, tf.Tensor] | None = None,
    log_every_n_steps: int = 1,
    graph: tf.Graph | None = None,
    master: str = "",
    is_chief: bool = True,
    global_step: tf.Variable | None = None,
    init_op: tf.Operation | Default | None = Default.VALUE,
    init_feed_dict: Mapping[tf.Tensor | str, object] | None = None,
    local_init_op: tf.Operation | Default | None = Default.VALUE,
    init_fn: Callable[[Session], object] | None = None,
    ready_op: tf.Tensor | Default | None = Default.VALUE,
    summary_op: tf.Tensor | Default | None = Default.VALUE,
    save_summaries_secs: float = 600,
    summary_writer: tf.compat.v1.summary.FileWriter | Default | None = Default.VALUE,
    saver: tf.compat.v1.train.Saver | None = None,
    save_interval_secs: float = 600,
    sync_optimizer: tf.compat.v1.train.SyncReplicasOptimizer | None = None,
    session_config: tf.compat.v1.ConfigProto | None = None,
    session_wrapper: Callable[[Session], Session] | None = None,
) -> float | None:
    """Runs `train_op` until the global step is `number_of_steps` or the input ends.

    Resumes from `logdir` if it has a checkpoint. Otherwise it runs `init_op`, then `init_fn` with
    the session. Checkpoints and summaries go to `logdir`; with None, nothing is written.

    Returns:
      The last step's loss, or None if there was no step left to take.

    >>> from estkit.learning import create_train_op
    >>> with tf.Graph().as_default():
    ...     loss = tf.square(tf.Variable(4.0))
    ...     train_op = create_train_op(loss, v1.train.GradientDescentOptimizer(0.25))
    >>> float(train(train_op, None, number_of_steps=3))  # The weight halves at each step.
    1.0
    """
    _check(train_op, logdir, number_of_steps, summary_op, saver)
    logdir = None if logdir is None else os.fspath(logdir)
    with (graph or train_op.graph).as_default() as graph:
        step = v1.train.get_or_create_global_step() if global_step is None else global_step
        flags = {"should_log": tf.constant(False), "should_stop": tf.constant(False)}
        if log_every_n_steps > 0:
            flags["should_log"] = tf.equal(step % log_every_n_steps, 0)
        if number_of_steps is not None:
            flags["should_stop"] = step >= number_of_steps
        # Scaffold reads None as "use the default", so "none" is an op that does nothing.
        scaffold = v1.train.Scaffold(
            init_op=_chosen(init_op, v1.global_variables_initializer, tf.no_op),
            init_feed_dict=init_feed_dict,
            init_fn=(lambda _, session: init_fn(session)) if init_fn else None,
            ready_op=_chosen(ready_op, lambda: None, lambda: tf.constant([], tf.string)),
            local_init_op=_chosen(local_init_op, lambda: None, tf.no_op),
            saver=saver or v1.train.Saver(),
        )
        hooks = [sync_optimizer.make_session_run_hook(is_chief)] if sync_optimizer else []
        if logdir is not None and is_chief:
            hooks += _summary_hooks(logdir, summary_op, summary_writer, save_summaries_secs)
            if save_interval_secs > 0:
                hooks.append(
                    v1.train.CheckpointSaverHook(logdir, save_interval_secs, scaffold=scaffold)
                )
        creator = (
            v1.train.ChiefSessionCreator(scaffold, master, session_config, logdir)
            if is_chief
            else v1.train.WorkerSessionCreator(scaffold, master, session_config)
        )
        loss = None
        with v1.train.MonitoredSession(creator, hooks) as monitored:
            session: Session = _StepSession(monitored, train_op)
            done = session.run(flags["should_stop"])
            session = session_wrapper(session) if session_wrapper else session
            while not done and not monitored.should_stop():
                kwargs = flags if train_step_kwargs is None else train_step_kwargs
                loss, done = train_step_fn(session, train_op, step, kwargs)
        return loss


@final
class _StepSession:
    """Shows the hooks only the runs of the train op, so that no summary uses up a batch."""

    def __init__(self, monitored: tf.compat.v1.train.MonitoredSession, train_op: tf.Tensor) -> None:
        self._monitored = monitored
        self._train_op = train_op
        self.graph = monitored.graph

    def run(self, fetches: object, *args: object, **kwargs: object) -> object:
        if any(fetch is self._train_op for fetch in tf.nest.flatten(fetches)):
            return self._monitored.run(fetches, *args, **kwargs)
        return self._monitored.run_step_fn(
            lambda step_context: step_context.session.run(fetches, *args, **kwargs)
        )


def _check(
    train_op: tf.Tensor | None,
    logdir: PathLike | None,
    steps: int | None,
    summary_op: tf.Tensor | Default | None,
    saver: object,
) -> None:
    if train_op is None:
        raise UsageError("train_op cannot be None. Make one with create_train_op.")
    if steps is not None and steps <= 0:
        raise UsageError(f"number_of_steps must be None or above 0, not {steps!r}.")
    for name, value in (("summary_op", summary_op), ("saver", saver)):
        if logdir is None and value is not None and value is not Default.VALUE:
            raise UsageError(f"Cannot provide {name} because logdir is None. Give a logdir.")


def _chosen(given: object, default: Callable[[], object], none: Callable[[], object]) -> object:
    if given is Default.VALUE:
        return default()
    return none() if given is None else given


def _summary_hooks(
    logdir: str, summary_op: tf.Tensor | Default | None, writer: object, seconds: float
) -> list[tf.compat.v1.train.SessionRunHook]:
    if summary_op is Default.VALUE:
        summary_op = v1.summary.merge_all()
    if summary_op is None or writer is None or seconds <= 0:
        return []
    where = {"output_dir": logdir} if writer is Default.VALUE else {"summary_writer": writer}
    return [v1.train.SummarySaverHook(save_secs=seconds, summary_op=summary_op, **where)]

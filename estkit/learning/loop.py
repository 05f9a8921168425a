"""The training loop for a plain graph: initialise or resume, step, summarise, save."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from estkit.bridge import deprecations, traces
from estkit.errors import UsageError
from estkit.formats.files import PathLike
from estkit.learning.train_op import Default

v1 = tf.compat.v1

_FLAGS = ("should_log", "should_stop")

Session: TypeAlias = tf.compat.v1.Session
SyncOptimizer: TypeAlias = tf.compat.v1.train.SyncReplicasOptimizer
# Boolean tensors, a folder, a writer, and whatever else a step function of one's own reads.
StepOptions: TypeAlias = Mapping[str, Any]
TrainStep: TypeAlias = Callable[[Session, tf.Tensor, tf.Variable, StepOptions], tuple[float, bool]]


def train_step(
    sess: Session,
    train_op: tf.Tensor,
    global_step: tf.Variable,
    train_step_kwargs: StepOptions,
) -> tuple[float, bool]:
    """Runs one step, and returns the loss and whether to stop.

    `train_step_kwargs` may hold the boolean tensors `should_log`, `should_stop` and
    `should_trace`. A trace goes to its `logdir`, and to its `summary_writer` if it has one.
    """
    if "should_trace" in train_step_kwargs and sess.run(train_step_kwargs["should_trace"]):
        loss = _traced_step(sess, train_op, global_step, train_step_kwargs)
    else:
        loss = sess.run(train_op)
    flags = {key: train_step_kwargs[key] for key in _FLAGS if key in train_step_kwargs}
    step, flags = sess.run([global_step, flags])
    if flags.get("should_log"):
        logging.getLogger("estkit").info("global step %d: loss = %s", step, loss)
    return loss, bool(flags.get("should_stop"))


def _traced_step(
    sess: Session, train_op: tf.Tensor, global_step: tf.Variable, options: StepOptions
) -> float:
    if "logdir" not in options:
        raise UsageError("train_step_kwargs has should_trace, so it needs a logdir too.")
    full, metadata = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), v1.RunMetadata()
    loss = sess.run(train_op, options=full, run_metadata=metadata)
    step = sess.run(global_step)
    tf.io.gfile.makedirs(options["logdir"])
    with tf.io.gfile.GFile(os.path.join(options["logdir"], f"tf_trace-{step}.json"), "w") as file:
        file.write(traces.chrome_trace(metadata))
    if writer := options.get("summary_writer"):
        writer.add_run_metadata(metadata, f"run_metadata-{step}")
    return loss


@deprecations.silenced()
def train(
    train_op: tf.Tensor,
    logdir: PathLike | None,
    number_of_steps: int | None = None,
    *,
    train_step_fn: TrainStep = train_step,
    train_step_kwargs: StepOptions | None = None,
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
    startup_delay_steps: int = 0,
    saver: tf.compat.v1.train.Saver | None = None,
    save_interval_secs: float = 600,
    sync_optimizer: SyncOptimizer | Sequence[SyncOptimizer] | None = None,
    session_config: tf.compat.v1.ConfigProto | None = None,
    session_wrapper: Callable[[Session], Session] | None = None,
    trace_every_n_steps: int | None = None,
    ignore_live_threads: bool = False,
) -> float | None:
    """Runs `train_op` until the global step is `number_of_steps` or the input ends.

    Resumes from `logdir` if it has a checkpoint. Otherwise it runs `init_op`, then `init_fn` with
    the session. Checkpoints and summaries go to `logdir`; with None, nothing is written.
    A worker other than the chief first waits for the global step to reach `startup_delay_steps`.
    Input threads that outlive training are left alone, whatever `ignore_live_threads` says.

    Returns:
      The last step's loss. With no step left to take, the loss of one batch, without an update.
      None if the input has no batch, or if `train_op` does not show which loss it is for.

    >>> from estkit.learning import create_train_op
    >>> with tf.Graph().as_default():
    ...     loss = tf.square(tf.Variable(4.0))
    ...     train_op = create_train_op(loss, v1.train.GradientDescentOptimizer(0.25))
    >>> float(train(train_op, None, number_of_steps=3))  # The weight halves at each step.
    1.0
    """
    written = {"summary_op": summary_op, "saver": saver, "trace_every_n_steps": trace_every_n_steps}
    _check(train_op, logdir, number_of_steps, written)
    synced = [] if sync_optimizer is None else tf.nest.flatten(sync_optimizer)
    if synced and startup_delay_steps > 0:
        raise UsageError("Synchronous workers start together. Set startup_delay_steps to 0.")
    logdir = None if logdir is None else os.fspath(logdir)
    with (graph or train_op.graph).as_default() as graph:
        step = v1.train.get_or_create_global_step() if global_step is None else global_step
        flags: dict[str, Any] = {
            "should_log": tf.constant(False),
            "should_stop": tf.constant(False),
        }
        if log_every_n_steps > 0:
            flags["should_log"] = tf.equal(step % log_every_n_steps, 0)
        if number_of_steps is not None:
            flags["should_stop"] = step >= number_of_steps
        if trace_every_n_steps is not None and is_chief:
            flags |= {"should_trace": tf.equal(step % trace_every_n_steps, 0), "logdir": logdir}
        if logdir is not None and is_chief and summary_writer is not None:
            is_default = summary_writer is Default.VALUE
            cache = v1.summary.FileWriterCache
            flags["summary_writer"] = cache.get(logdir) if is_default else summary_writer
        # Scaffold reads None as "use the default", so "none" is an op that does nothing.
        scaffold = v1.train.Scaffold(
            init_op=_chosen(init_op, v1.global_variables_initializer, tf.no_op),
            init_feed_dict=init_feed_dict,
            init_fn=(lambda _, session: init_fn(session)) if init_fn else None,
            ready_op=_chosen(ready_op, lambda: None, lambda: tf.constant([], tf.string)),
            local_init_op=_chosen(local_init_op, lambda: None, tf.no_op),
            saver=saver or v1.train.Saver(),
        )
        hooks = [optimizer.make_session_run_hook(is_chief) for optimizer in synced]
        if logdir is not None and is_chief:
            hooks += _summary_hooks(summary_op, flags.get("summary_writer"), save_summaries_secs)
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
            delay = min(startup_delay_steps, number_of_steps or startup_delay_steps)
            while not is_chief and session.run(step) < delay:
                time.sleep(1)
            done = session.run(flags["should_stop"])
            session = session_wrapper(session) if session_wrapper else session
            kwargs = flags if train_step_kwargs is None else train_step_kwargs
            if done and (bare_loss := _without_update(train_op)) is not None:
                loss, _ = train_step_fn(session, bare_loss, step, kwargs)
            while not done and not monitored.should_stop():
                loss, done = train_step_fn(session, train_op, step, kwargs)
        return loss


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


def _without_update(train_op: tf.Tensor) -> tf.Tensor | None:
    """The loss that a train op passes on once its updates have run."""
    loss, waits = train_op, False
    while isinstance(loss, tf.Tensor) and loss.op.type in ("Identity", "CheckNumerics"):
        loss, waits = loss.op.inputs[0], waits or bool(loss.op.control_inputs)
    return loss if waits and not loss.op.control_inputs else None


def _check(
    train_op: tf.Tensor | None,
    logdir: PathLike | None,
    steps: int | None,
    written: Mapping[str, object],
) -> None:
    if train_op is None:
        raise UsageError("train_op cannot be None. Make one with create_train_op.")
    if steps is not None and steps <= 0:
        raise UsageError(f"number_of_steps must be None or above 0, not {steps!r}.")
    for name, value in written.items():
        if logdir is None and value is not None and value is not Default.VALUE:
            raise UsageError(f"Cannot provide {name} because logdir is None. Give a logdir.")


def _chosen(given: object, default: Callable[[], object], none: Callable[[], object]) -> object:
    if given is Default.VALUE:
        return default()
    return none() if given is None else given


def _summary_hooks(
    summary_op: tf.Tensor | Default | None, writer: object, seconds: float
) -> list[tf.compat.v1.train.SessionRunHook]:
    if summary_op is Default.VALUE:
        summary_op = v1.summary.merge_all()
    if summary_op is None or writer is None or seconds <= 0:
        return []
    return [
        v1.train.SummarySaverHook(save_secs=seconds, summary_op=summary_op, summary_writer=writer)
    ]

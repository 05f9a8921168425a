"""TensorFlow's servers and strategies, for the roles in TF_CONFIG."""

from __future__ import annotations

import functools
import json

import tensorflow as tf

from estkit.bridge import servers
from estkit.errors import UsageError, suggestion
from estkit.formats.files import PathLike
from estkit.training.job import SIGNAL_GRACE_SECONDS, START_SECONDS, Follower, Phase, wait_until
from estkit.training.locking import model_directory
from estkit.training.roles import Role, role
from estkit.training.signals import stop_signals

_STRATEGIES = ("mirrored", "multi_worker")


def strategy(name: str | None = None) -> tf.distribute.Strategy | None:
    """The strategy for `RunConfig(train_distribute=...)`.

    With no name: "multi_worker" for several trainers without parameter servers, otherwise none.
    Until training starts, a "multi_worker" strategy counts only this task's replicas.
    """
    task = role()
    if name is None:
        if task.trainers == 1 or task.tasks("ps"):
            return None
        name = "multi_worker"
    if name not in _STRATEGIES:
        raise UsageError(f"There is no strategy {name!r}. {suggestion(name, _STRATEGIES)}")
    if name == "mirrored":
        return tf.distribute.MirroredStrategy()
    # Shown the cluster now, it would start an eager server, which must precede every other use of
    # TensorFlow. Estimator's coordinator tells it about the cluster when training starts.
    alone = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec({}),
        num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
    )
    return tf.distribute.MultiWorkerMirroredStrategy(alone)


def serve_parameters(model_dir: PathLike) -> None:
    """Runs this "ps" task until the chief that trains in `model_dir` ends the job."""
    task = role()
    if task.type != "ps":
        raise UsageError(
            f'serve_parameters needs the task type "ps" in TF_CONFIG, not {task.name}.'
        )
    with stop_signals() as stop, Follower(model_directory(model_dir), task) as job:
        start_server(task)
        job.await_start(stop, START_SECONDS)
        wait_until(lambda: job.poll() is Phase.ENDED or stop)
        if job.phase is not Phase.STARTING:
            # If the whole job was signalled, the chief's last checkpoint needs this server.
            wait_until(lambda: job.poll() is Phase.ENDED, SIGNAL_GRACE_SECONDS)


def check_layout(task: Role, config: tf.estimator.RunConfig) -> None:
    """Refuses a cluster whose trainers would not share one model."""
    chosen = config.train_distribute
    if chosen is not None and task.tasks("ps"):
        raise UsageError("TF_CONFIG has parameter servers, which train without a strategy.")
    if chosen is not None and task.tasks("master"):
        raise UsageError('With a strategy, TF_CONFIG must say "chief" in place of "master".')
    synchronous = chosen is not None and chosen.extended.experimental_between_graph
    if task.trainers > 1 and not task.tasks("ps") and not synchronous:
        raise UsageError(
            f'TF_CONFIG has {task.trainers} trainers. Add a "ps" task, or use the "multi_worker" '
            "strategy."
        )


def start_server(task: Role, protocol: str | None = None) -> None:
    """Serves this task at its address in the cluster, until the process ends."""
    cluster = {kind: tasks for kind, tasks in task.cluster.items() if kind != "evaluator"}
    try:
        _server(json.dumps(cluster), task.type, task.index, protocol)
    except tf.errors.OpError as error:
        raise UsageError(
            f"Cannot serve {task.name} at {task.cluster[task.type][task.index]}: {error.message}. "
            "Check that the port is free."
        ) from None


@functools.cache  # A server cannot be stopped, so a second run in this process reuses it.
def _server(cluster: str, job: str, index: int, protocol: str | None) -> tf.distribute.Server:
    with servers.confining():
        return tf.distribute.Server(json.loads(cluster), job, index, protocol)

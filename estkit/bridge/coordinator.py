"""Joins Estimator to TensorFlow's distribute coordinator, which outlived this link to it.

Estimator calls the five public functions here, as `tensorflow.python.distribute.
estimator_training`, whenever its RunConfig has a strategy. The coordinator starts each task's
server and configures the strategy; our part is to hand every task an Estimator that knows its
place in the cluster. The behaviour is that of TensorFlow 2.15, so a job moves over unchanged.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import distribute_coordinator, distribute_coordinator_context

# Every task runs the user's program, and reads its role from TF_CONFIG.
_EVERY_TASK = distribute_coordinator.CoordinatorMode.INDEPENDENT_WORKER
# One program drives servers that are already running: `experimental_distribute.remote_cluster`.
_ONE_CLIENT = distribute_coordinator.CoordinatorMode.STANDALONE_CLIENT

_Step = Callable[[Any, Any, Sequence[Any]], Any]  # (estimator, strategy, hooks) -> result


def init_run_config(config: Any, tf_config: Mapping[str, Any]) -> None:
    """Applies TF_CONFIG to a RunConfig that has a strategy. Nothing else will."""
    remote_cluster = _adopt_experimental_distribute(config)
    cluster = tf.train.ClusterSpec(tf_config.get("cluster", {}))
    if remote_cluster and cluster:
        raise ValueError(
            "The cluster is given twice: in TF_CONFIG and as "
            "experimental_distribute.remote_cluster. Remove one."
        )
    if remote_cluster or (config.train_distribute and cluster and "master" not in cluster.jobs):
        # The config reads as a lone chief's until the coordinator gives the task its role.
        config._init_distributed_setting_from_environment_var({})
        config._cluster_spec = remote_cluster or cluster
        config._distribute_coordinator_mode = _ONE_CLIENT if remote_cluster else _EVERY_TASK
    else:
        config._init_distributed_setting_from_environment_var(tf_config)
        config._maybe_overwrite_session_config_for_distributed_training()
        config._distribute_coordinator_mode = None


def should_run_distribute_coordinator(config: Any) -> bool:
    """Whether the config has a strategy that spans a cluster."""
    mode = getattr(config, "_distribute_coordinator_mode", None)
    return mode in (_EVERY_TASK, _ONE_CLIENT) and bool(config.cluster_spec)


def train_and_evaluate(
    estimator: Any, train_spec: Any, eval_spec: Any, executor_class: type
) -> None:
    """Plays this task's part: trains, evaluates each new checkpoint, or serves variables."""
    if train_spec.saving_listeners:
        tf.get_logger().warning(
            "TrainSpec.saving_listeners are not called in a cluster that has a strategy."
        )

    def train(strategy: Any) -> None:
        task = _task_estimator(estimator, "train", strategy)
        hooks = _task_hooks(estimator, train_spec.hooks)
        task.train(train_spec.input_fn, hooks=hooks, max_steps=train_spec.max_steps)

    def evaluate(strategy: Any) -> None:
        task = _task_estimator(estimator, "eval", strategy)
        executor_class(task, train_spec, eval_spec)._start_continuous_evaluation()

    config = estimator.config
    _coordinate(config, train, config.train_distribute, evaluate, config.eval_distribute)


def estimator_train(estimator: Any, train: _Step, hooks: Sequence[Any]) -> Any:
    """A bare `Estimator.train` on a cluster."""
    return _run_as_client(estimator, "train", train, hooks)


def estimator_evaluate(estimator: Any, evaluate: _Step, hooks: Sequence[Any]) -> Any:
    """A bare `Estimator.evaluate` on a cluster."""
    return _run_as_client(estimator, "eval", evaluate, hooks)


def _adopt_experimental_distribute(config: Any) -> Any:
    """Moves the strategies of `experimental_distribute` onto the config; returns its cluster."""
    settings = config._experimental_distribute
    if not settings:
        return None
    for name in ("train_distribute", "eval_distribute"):
        if strategy := getattr(settings, name):
            if getattr(config, name):
                raise ValueError(f"Set {name} or experimental_distribute.{name}, not both.")
            setattr(config, f"_{name}", strategy)
    return settings.remote_cluster if config.train_distribute else None


def _run_as_client(estimator: Any, phase: str, step: _Step, hooks: Sequence[Any]) -> Any:
    """Runs a bare `train` or `evaluate`, which works only when one graph spans the cluster."""
    config = estimator.config
    strategy = getattr(config, f"{phase}_distribute")
    if (
        config._distribute_coordinator_mode != _ONE_CLIENT
        or strategy.extended.experimental_between_graph
        or "evaluator" in tf.train.ClusterSpec(config.cluster_spec).jobs
    ):
        raise ValueError(
            f"With {type(strategy).__name__} on this cluster, call tf.estimator.train_and_evaluate "
            "in place of the Estimator's own train or evaluate."
        )

    def run(strategy: Any) -> Any:
        task = _task_estimator(estimator, phase, strategy)
        return step(task, strategy, _task_hooks(estimator, hooks))

    return _coordinate(config, run, strategy)


def _coordinate(config: Any, *functions_and_strategies: Any) -> Any:
    mode = config._distribute_coordinator_mode
    return distribute_coordinator.run_distribute_coordinator(
        *functions_and_strategies,
        mode=mode,
        # Given no cluster, the coordinator reads both the cluster and the task from TF_CONFIG.
        cluster_spec=config.cluster_spec if mode == _ONE_CLIENT else None,
        session_config=config.session_config,
    )


def _task_hooks(estimator: Any, hooks: Sequence[Any]) -> list[Any]:
    """A hook belongs to one graph, so of a single client's threads only the chief gets them."""
    owns_process = estimator.config._distribute_coordinator_mode == _EVERY_TASK
    is_chief = distribute_coordinator_context.get_current_worker_context().is_chief
    return list(hooks or ()) if owns_process or is_chief else []


def _task_estimator(estimator: Any, phase: str, strategy: Any) -> Any:
    """A copy of the estimator for the task that the coordinator is running on this thread."""
    task = copy.deepcopy(estimator)
    setattr(task, f"_{phase}_distribution", strategy)
    setattr(task._config, f"_{phase}_distribute", strategy)
    task._config._distribute_coordinator_mode = None  # Or it would call the coordinator again.
    _assign_role(task._config, distribute_coordinator_context.get_current_worker_context())
    return task


def _assign_role(config: Any, context: Any) -> None:
    config._task_type, config._task_id = context.task_type, context.task_id
    config._master = config._evaluation_master = context.master_target
    config._is_chief = context.is_chief
    config._service = None

    is_evaluator = context.task_type == "evaluator"  # It stands outside the training cluster.
    config._cluster_spec = tf.train.ClusterSpec({}) if is_evaluator else context.cluster_spec
    sizes = {job: config.cluster_spec.num_tasks(job) for job in config.cluster_spec.jobs}
    config._num_ps_replicas = sizes.get("ps", 0)
    config._num_worker_replicas = sizes.get("chief", 0) + sizes.get("worker", 0)
    config._global_id_in_cluster = (
        None if is_evaluator else _global_id(sizes, context.task_type, context.task_id)
    )


def _global_id(sizes: Mapping[str, int], job: str | None, index: int) -> int:
    """Counts through the chief, the other jobs by name, and then the parameter servers."""
    if job is None:  # One graph spans the cluster.
        return 0
    order = sorted(sizes, key=lambda name: (name != "chief", name == "ps", name))
    return sum(sizes[name] for name in order[: order.index(job)]) + index

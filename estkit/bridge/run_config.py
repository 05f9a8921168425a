"""RunConfigs that read TF_CONFIG in ways for which the stock class has no argument."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf


class LocalConfig(tf.estimator.RunConfig):
    """For work that this process does alone, whatever cluster it belongs to."""

    @classmethod
    def at(cls, model_dir: str) -> tf.estimator.RunConfig:
        # The constructor would refuse a directory other than the one in TF_CONFIG.
        return cls().replace(model_dir=model_dir)

    def _init_distributed_setting_from_environment_var(self, _: Mapping[str, Any]) -> None:
        super()._init_distributed_setting_from_environment_var({})


class ClusterConfig(tf.estimator.RunConfig):
    """Lets worker 0 lead a cluster that names no chief, which the stock class refuses."""

    def _init_distributed_setting_from_environment_var(self, given: Mapping[str, Any]) -> None:
        cluster = given.get("cluster") or {}
        if not cluster.get("worker") or cluster.get("chief") or cluster.get("master"):
            super()._init_distributed_setting_from_environment_var(given)
            return
        kind, index = given["task"]["type"], int(given["task"]["index"])
        first, *others = cluster["worker"]
        task = {"type": kind, "index": index}
        if kind == "worker":
            task = {"type": kind, "index": index - 1} if index else {"type": "chief", "index": 0}
        renamed = {**cluster, "chief": [first], "worker": others}
        as_stock = {**given, "cluster": {j: a for j, a in renamed.items() if a}, "task": task}
        super()._init_distributed_setting_from_environment_var(as_stock)
        if kind != "evaluator":  # The servers, and so the devices, keep their own names.
            self._cluster_spec = tf.train.ClusterSpec(cluster)
            self._task_type, self._task_id = kind, index

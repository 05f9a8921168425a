"""`tf.contrib.distribute`'s strategies, which were told how many GPUs to use."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from estkit.errors import UsageError

distribute = tf.compat.v1.distribute


class MirroredStrategy(tf.compat.v1.distribute.MirroredStrategy):
    """Replicas on `devices`, on the first `num_gpus` GPUs, or on every GPU there is."""

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: tf.distribute.CrossDeviceOps | None = None,
        auto_shard_dataset: bool = False,
        cross_tower_ops: tf.distribute.CrossDeviceOps | None = None,
    ) -> None:
        if sum(value is not None for value in (devices, num_gpus, num_gpus_per_worker)) > 1:
            raise UsageError("Give only one of devices, num_gpus and num_gpus_per_worker.")
        count = num_gpus_per_worker if num_gpus is None else num_gpus
        if count is not None:
            devices = [f"/device:GPU:{index}" for index in range(count)] or ["/device:CPU:0"]
        super().__init__(devices, cross_device_ops or cross_tower_ops)


def CollectiveAllReduceStrategy(
    num_gpus_per_worker: int = 0,
    communication: object = distribute.experimental.CollectiveCommunication.AUTO,
) -> tf.distribute.Strategy:
    """Synchronous training on the workers in `TF_CONFIG`."""
    resolver = _cluster(num_gpus_per_worker)
    return distribute.experimental.MultiWorkerMirroredStrategy(communication, resolver)


def ParameterServerStrategy(num_gpus_per_worker: int = 0) -> tf.distribute.Strategy:
    """Asynchronous training on the workers and parameter servers in `TF_CONFIG`."""
    return distribute.experimental.ParameterServerStrategy(_cluster(num_gpus_per_worker))


def _cluster(gpus: int) -> tf.distribute.cluster_resolver.ClusterResolver:
    given = distribute.cluster_resolver.TFConfigClusterResolver()
    return distribute.cluster_resolver.SimpleClusterResolver(
        given.cluster_spec(),
        task_type=given.task_type,
        task_id=given.task_id,
        num_accelerators={"GPU": gpus},
        rpc_layer=given.rpc_layer,
    )

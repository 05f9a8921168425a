"""A RunConfig that passes over the cluster in TF_CONFIG, which has no argument for that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import final

import tensorflow as tf


@final
class _LocalConfig(tf.estimator.RunConfig):
    def _init_distributed_setting_from_environment_var(self, _: Mapping[str, object]) -> None:
        super()._init_distributed_setting_from_environment_var({})


def local_config(model_dir: str) -> tf.estimator.RunConfig:
    """For work that this process does alone, whatever cluster it belongs to."""
    # The constructor would refuse a directory other than the one in TF_CONFIG.
    return _LocalConfig().replace(model_dir=model_dir)

"""Stands in for Estimator's TPU modules, whose TensorFlow half was removed after 2.15."""

from __future__ import annotations

from typing import final


class _Unsupported:
    """Can be imported, subclassed and passed to `isinstance`, but never made."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(
            f"tf.estimator.tpu ({type(self).__name__}) needs TensorFlow 2.15: later releases "
            "dropped the code behind it. On CPUs and GPUs use tf.estimator.Estimator, RunConfig "
            "and EstimatorSpec."
        )


class EmbeddingConfigSpec(_Unsupported): ...


class RunConfig(_Unsupported): ...


class TPUConfig(_Unsupported): ...


class TPUEstimator(_Unsupported): ...


class TPUEstimatorSpec(_Unsupported): ...


@final
class InputPipelineConfig:
    """Plain constants, which scripts read even when they run with no TPU."""

    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5

"""A3C's shared RMSProp: many threads apply their own gradients to one set of variables."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from estkit import gradients, schedules
from estkit.base import Gradient, LearningRate
from estkit.bridge import deprecations
from estkit.errors import UsageError

__all__ = ["RMSPropApplier"]


class RMSPropApplier:
    """Clips each gradient by its own norm and applies RMSProp, without locks.

    Every op made by `apply_gradients` uses the same slots: `rms`, which starts at 1, and
    `momentum`, which starts at 0. `learning_rate` may be a placeholder. A `clip_norm` of None
    turns clipping off.
    """

    def __init__(
        self,
        learning_rate: LearningRate,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        clip_norm: float | None = 40.0,
        device: str = "/cpu:0",
        name: str = "RMSPropApplier",
    ) -> None:
        if clip_norm is not None:
            gradients.require_positive("clip_norm", clip_norm)
        self._clip_norm = clip_norm
        self._device = device
        self._optimizer = tf.compat.v1.train.RMSPropOptimizer(
            schedules.as_rate(learning_rate), decay, momentum, epsilon, name=name
        )

    @deprecations.silenced()
    def apply_gradients(
        self,
        var_list: Sequence[tf.Variable],
        accum_grad_list: Sequence[Gradient | None],
        name: str | None = None,
    ) -> tf.Operation:
        """An op that updates each variable by the gradient in the same position, unless None."""
        if len(var_list) != len(accum_grad_list):
            raise UsageError(
                f"var_list has {len(var_list)} variables but accum_grad_list has "
                f"{len(accum_grad_list)} gradients. Give one gradient, or None, for each."
            )
        pairs = list(zip(accum_grad_list, var_list, strict=True))
        with tf.device(self._device):
            if self._clip_norm is not None:
                pairs = gradients.clip_each_by_norm(pairs, self._clip_norm)
            return self._optimizer.apply_gradients(pairs, name=name)

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        """The variable's `rms` or `momentum`, or None before `apply_gradients` has made it."""
        return self._optimizer.get_slot(var, name)

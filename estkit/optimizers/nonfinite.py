"""What to do about an infinite or NaN gradient: stop, or skip the update.

Both go by the global norm, which clipping needs anyway.
"""

from __future__ import annotations

import tensorflow as tf

from estkit import gradients
from estkit.base import Optimizer, Pairs
from estkit.bridge.variables import checkpoint_name, single_variable
from estkit.optimizers import replicas
from estkit.optimizers.wrapper import DelegatingOptimizer, PendingUpdate, Stage, run_if
from estkit.runtime.checks import check

SKIPPED_STEPS = "skipped_steps"


class StopOnNonFinite(DelegatingOptimizer):
    """Fails, with the variables' names, before anything has changed."""

    stage = Stage.CHECK

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer, "StopOnNonFinite")

    def update(self, pairs: Pairs, remainder: PendingUpdate) -> tf.Operation:
        measured = gradients.measure(pairs)
        names = [checkpoint_name(variable) for _, variable in gradients.present(measured)]
        culprits = tf.gather_nd(names, tf.where(~tf.math.is_finite(measured.half_squares)))
        message = (
            "Training stopped before applying an infinite or NaN gradient. Check the input, lower "
            'the learning rate, or set params["nonfinite"] = "skip". Variables:'
        )
        with tf.control_dependencies([check(tf.math.is_finite(measured.norm), message, culprits)]):
            return remainder.apply(measured)


class SkipNonFinite(DelegatingOptimizer):
    """Drops the update, and counts it in `skipped_steps`."""

    stage = Stage.SKIP

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer, "SkipNonFinite")

    def update(self, pairs: Pairs, remainder: PendingUpdate) -> tf.Operation:
        measured = gradients.measure(pairs)
        skipped = skipped_steps()

        def skip() -> tf.Operation:
            # The step advances all the same, or a run of bad batches would never reach max_steps.
            return tf.group(skipped.assign_add(1), replicas.increment(remainder.global_step))

        return run_if(tf.math.is_finite(measured.norm), lambda: remainder.apply(measured), skip)


def skipped_steps() -> tf.Variable:
    """The default graph's count of skipped updates, which is saved in checkpoints."""
    if existing := tf.compat.v1.global_variables(f"{SKIPPED_STEPS}:"):
        return existing[0]
    collections = [tf.compat.v1.GraphKeys.GLOBAL_VARIABLES]
    return single_variable(SKIPPED_STEPS, lambda: tf.zeros([], tf.int64), collections)

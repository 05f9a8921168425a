"""Decides when a layer turns to XLA. No clock is read, so a rerun rounds exactly as the first."""

from __future__ import annotations

import math

import tensorflow as tf

from estkit.bridge import planned_steps, xla
from estkit.layers.recurrence.cells import Weights

# In seconds on two x86 cores: to build the compiled branch of the graph, and to compile it.
_BUILD_COST, _COMPILE_COST = 1.0, 1.0
# What XLA saves at each time step. It saves more where the step's product has so many terms that
# TensorFlow shares it among threads, and yet too few to gain by that.
_SAVED, _SAVED_IF_SHARED = 30e-6, 180e-6
_SHARED_TERMS = (2e6, 8e6)
# Shorter batches gain nothing, and one freak long batch must not set off the compiler early.
_MIN_STEPS, _MAX_COUNTED_STEPS = 8, 100
# The graph is built before any batch is seen. These are the shortest runs that save three seconds:
# with 50 time steps, and, since more is at stake where the product is shared, with 100.
_USUAL_BATCH, _LEAST_PLANNED, _LEAST_PLANNED_IF_SHARED = 64, 2000, 167

if xla.speeds_up_loops():
    planned_steps.watch_train()


def pays(weights: Weights, batch: tf.Tensor, parts: int, steps: tf.Tensor) -> tf.Tensor | None:
    """True once the run so far would have repaid compiling, if the rest of it will too.

    None if the run is too short for the compiled branch to be worth building.
    """
    global_step = tf.compat.v1.train.get_global_step()
    if global_step is None or not xla.speeds_up_loops():
        return None
    planned = planned_steps.current() or math.inf
    terms = weights.recurrent_kernel.shape.num_elements() / parts
    low, high = _SHARED_TERMS
    usually_shared = low <= terms * _USUAL_BATCH < high
    if planned < (_LEAST_PLANNED_IF_SHARED if usually_shared else _LEAST_PLANNED):
        return None

    terms *= tf.cast(batch, tf.float32)
    saved = tf.where((low <= terms) & (terms < high), _SAVED_IF_SHARED, _SAVED)
    saved *= tf.cast(tf.minimum(steps, _MAX_COUNTED_STEPS), tf.float32)
    repaid = saved * tf.cast(global_step, tf.float32) >= _COMPILE_COST
    # The steps before the switch save nothing, so the whole run must cover compiling twice.
    gains = saved * planned >= _BUILD_COST + 2 * _COMPILE_COST
    # Each batch size is compiled apart, and an odd one is most likely the rare end of an epoch.
    is_round = tf.equal(batch % 16, 0) | tf.equal(batch % 50, 0)
    return repaid & gains & is_round & (steps >= _MIN_STEPS)

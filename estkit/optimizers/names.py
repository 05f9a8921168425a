"""From a name, an instance or a callable to a graph optimizer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable

import tensorflow as tf

from estkit import schedules
from estkit.base import LearningRate, Optimizer, OptimizerLike
from estkit.bridge import keras_optimizers
from estkit.errors import UsageError, listing, suggestion
from estkit.optimizers import from_keras
from estkit.optimizers.adam import AdamWOptimizer, LazyAdamOptimizer
from estkit.optimizers.muon import MuonOptimizer

train = tf.compat.v1.train

_CONSTRUCTORS_AND_RATES: dict[str, tuple[Callable[..., Optimizer], float]] = {
    "Adagrad": (train.AdagradOptimizer, 0.05),
    "Adam": (train.AdamOptimizer, 0.001),
    "AdamW": (AdamWOptimizer, 0.001),
    "Ftrl": (train.FtrlOptimizer, 0.05),
    "LazyAdam": (LazyAdamOptimizer, 0.001),
    "Momentum": (functools.partial(train.MomentumOptimizer, momentum=0.9), 0.01),
    "Muon": (MuonOptimizer, 0.001),
    "RMSProp": (train.RMSPropOptimizer, 0.001),
    "SGD": (train.GradientDescentOptimizer, 0.01),
}
_DECAYING = ("AdamW", "Muon")
NAMES = tuple(_CONSTRUCTORS_AND_RATES)


def get_optimizer_instance(
    opt: OptimizerLike, learning_rate: LearningRate | None = None, weight_decay: float | None = None
) -> Optimizer:
    """Returns a `tf.compat.v1.train.Optimizer`.

    A Keras optimizer's settings, schedule, clipping and accumulation carry over, but its slots do
    not, and its rate's variable is in no checkpoint. A rate in an eager variable is read once for
    each graph. Unlike Keras, momentum, RMSprop and AdamW leave the rows outside a sparse gradient
    alone; SGD applies a changing rate after the momentum; and RMSprop's and Adagrad's epsilon is
    always under the root.

    Args:
      opt: One of `NAMES` in any letter case, a graph optimizer (returned as it is), a Keras
        optimizer (translated, and left untouched), or a function of no arguments that returns one.
      learning_rate: For names only. A number, a tensor or a schedule.
      weight_decay: For the names AdamW and Muon only.

    >>> type(get_optimizer_instance("adamw", learning_rate=0.01)).__name__
    'AdamWOptimizer'
    """
    if isinstance(opt, str):
        return _by_name(opt, learning_rate, weight_decay)
    if callable(opt) and not keras_optimizers.is_keras_optimizer(opt):
        opt = _call(opt)
    if isinstance(opt, train.Optimizer):
        return opt
    if keras_optimizers.is_keras_optimizer(opt):
        return from_keras.translate(opt)
    raise UsageError(
        f"The given object is not an Optimizer instance: {opt!r}. Give a name ({listing(NAMES)}), "
        "a tf.compat.v1.train or Keras optimizer, or a function that returns such an optimizer."
    )


def _by_name(
    given: str, learning_rate: LearningRate | None, weight_decay: float | None
) -> Optimizer:
    name = next((name for name in NAMES if name.lower() == given.lower()), None)
    if name is None:
        raise UsageError(f"Unsupported optimizer name: {given!r}. {suggestion(given, NAMES)}")
    constructor, usual_rate = _CONSTRUCTORS_AND_RATES[name]
    rate = schedules.as_rate(usual_rate if learning_rate is None else learning_rate)
    if weight_decay is not None and name in _DECAYING:
        return constructor(rate, weight_decay=weight_decay)
    if weight_decay:
        raise UsageError(f"{name} has no weight_decay. Remove it, or use {' or '.join(_DECAYING)}.")
    return constructor(rate)


def _call(function: Callable[[], object]) -> object:
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise UsageError(
            f"An optimizer function is called with no arguments, but {function!r} needs some "
            f"({error}). Wrap it in a lambda that supplies them."
        ) from None
    return function()

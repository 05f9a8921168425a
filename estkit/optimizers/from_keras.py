"""Keras optimizers as graph optimizers. Run in a model_fn themselves, most would train nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estkit import gradients, schedules
from estkit.base import KerasOptimizer, LearningRate, Optimizer, Pair, Pairs
from estkit.bridge import keras_optimizers
from estkit.errors import UsageError, listing
from estkit.optimizers import clipping
from estkit.optimizers.accumulation import AccumulatingOptimizer
from estkit.optimizers.adam import AdamWOptimizer
from estkit.optimizers.wrapper import TransformingOptimizer

train = tf.compat.v1.train

Setting = Callable[[str], Any]

_REFUSED = {
    "amsgrad": "Turn it off.",
    "exclude_from_weight_decay": "Decay all variables or none.",
    "exclude_from_weight_decay_names": "Decay all variables or none.",
    "exclude_from_weight_decay_pattern": "Decay all variables or none.",
    "loss_scale_factor": "Remove it.",
    "use_ema": 'Use params["average_decay"] or estkit.MovingAverageOptimizer.',
}
# Outside `legacy`, Keras applies only the first of these that is set.
_LIMITS = {"each_norm": "clipnorm", "global_norm": "global_clipnorm", "value": "clipvalue"}


class ZeroStartRMSProp(tf.compat.v1.train.RMSPropOptimizer):
    """RMSProp whose mean square starts at 0, as in Keras, and not at 1."""

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "rms", self.get_name())
        super()._create_slots(var_list)


def translate(source: KerasOptimizer) -> Optimizer:
    """A graph optimizer with the settings of `source`, which is left untouched."""
    kind = type(source).__name__
    if kind not in _TRANSLATIONS or not keras_optimizers.is_keras_class(type(source)):
        raise UsageError(
            f"The Keras optimizer {kind} cannot run in an Estimator's graph, and has no graph "
            f"counterpart. Use one of Keras's own {listing(_TRANSLATIONS)}, an optimizer name, or "
            "a tf.compat.v1.train optimizer."
        )
    settings = keras_optimizers.settings(source)

    def get(name: str) -> Any:
        return keras_optimizers.plain_value(settings.get(name))

    refused = _REFUSED if "Adam" in kind else {**_REFUSED, "weight_decay": "Use AdamW."}
    for name, fix in refused.items():
        if get(name):
            raise UsageError(f"The Keras optimizer {kind} cannot use {name} in a graph. {fix}")
    if varying := set(keras_optimizers.given_as_variables(source)) - {"learning_rate"}:
        raise UsageError(
            f"The Keras optimizer {kind} cannot follow a variable for {listing(sorted(varying))}. "
            "Give a number, or use a tf.compat.v1.train optimizer."
        )
    aggregator = get("gradient_aggregator")
    if aggregator and not keras_optimizers.is_keras_class(aggregator):
        raise UsageError(
            f"The Keras optimizer {kind} cannot use gradient_aggregator in a graph. Remove it: "
            "the replicas' gradients are summed."
        )
    rate = _rate(keras_optimizers.current_value(settings["learning_rate"]), get)
    optimizer = _TRANSLATIONS[kind](rate, get)
    keras_optimizers.forget_variables(source)
    return _with_extenders(optimizer, get, keras_optimizers.is_legacy(source))


def _rate(given: LearningRate, get: Setting) -> LearningRate:
    rate, decay = schedules.as_rate(given), get("initial_decay")
    if callable(rate) and (batches := get("gradient_accumulation_steps")):
        # Keras counts batches, and reads the rate at the last one of an update.
        return schedules.as_rate(lambda step: rate((step + 1) * batches - 1))
    if not decay:
        return rate
    return schedules.as_rate(
        lambda step: (rate(step) if callable(rate) else rate) / (1 + decay * step)
    )


def _with_extenders(optimizer: Optimizer, get: Setting, is_legacy: bool) -> Optimizer:
    if transformers := get("gradient_transformers"):

        def transform(pairs: Pairs) -> list[Pair]:
            return functools.reduce(
                lambda done, fn: fn(done), transformers, gradients.present(pairs)
            )

        optimizer = TransformingOptimizer(optimizer, transform, "Transform")
    limits = [(ours, limit) for ours, theirs in _LIMITS.items() if (limit := get(theirs))]
    optimizer = clipping.clip(optimizer, **dict(limits if is_legacy else limits[:1]))
    if steps := get("gradient_accumulation_steps"):
        optimizer = AccumulatingOptimizer(optimizer, steps)
    return optimizer


def _adadelta(rate: LearningRate, get: Setting) -> Optimizer:
    return train.AdadeltaOptimizer(rate, get("rho"), get("epsilon"))


def _adagrad(rate: LearningRate, get: Setting) -> Optimizer:
    # Keras adds epsilon to the accumulator under the root, which is the same as starting higher.
    return train.AdagradOptimizer(rate, get("initial_accumulator_value") + get("epsilon"))


def _adam(rate: LearningRate, get: Setting) -> Optimizer:
    moments = get("beta_1"), get("beta_2"), get("epsilon")
    if get("weight_decay"):
        return AdamWOptimizer(rate, get("weight_decay"), *moments)
    return train.AdamOptimizer(rate, *moments)


def _ftrl(rate: LearningRate, get: Setting) -> Optimizer:
    names = (
        "learning_rate_power",
        "initial_accumulator_value",
        "l1_regularization_strength",
        "l2_regularization_strength",
        "l2_shrinkage_regularization_strength",
        "beta",
    )
    return train.FtrlOptimizer(rate, **{name: get(name) for name in names})


def _rmsprop(rate: LearningRate, get: Setting) -> Optimizer:
    return ZeroStartRMSProp(
        rate, get("rho"), get("momentum"), get("epsilon"), centered=get("centered")
    )


def _sgd(rate: LearningRate, get: Setting) -> Optimizer:
    if get("momentum"):
        return train.MomentumOptimizer(rate, get("momentum"), use_nesterov=get("nesterov"))
    return train.GradientDescentOptimizer(rate)


_TRANSLATIONS = {
    "Adadelta": _adadelta,
    "Adagrad": _adagrad,
    "Adam": _adam,
    "AdamW": _adam,
    "Ftrl": _ftrl,
    "RMSprop": _rmsprop,
    "SGD": _sgd,
}

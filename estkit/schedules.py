"""Learning-rate schedules. They hold no graph state, so they can live in `params`."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import math
from collections.abc import Callable

import tensorflow as tf

from estkit.base import LearningRate, Scalar
from estkit.errors import UsageError
from estkit.gradients import require_positive

__all__ = ["Cosine", "Exponential", "Schedule", "Warmup"]


class Schedule(abc.ABC):
    """A rate as a function of the step, which counts from 0.

    Without a step it follows the global step, so any `tf.compat.v1.train` optimizer takes one as
    its `learning_rate`.
    """

    def __call__(self, step: Scalar | None = None) -> tf.Tensor:
        if step is None:
            step = tf.compat.v1.train.get_global_step()
        if step is None:
            raise UsageError(
                "A learning-rate schedule needs the global step. Call "
                "tf.compat.v1.train.get_or_create_global_step() and pass it to minimize()."
            )
        return tf.cast(self.rate_at(tf.cast(step, tf.float32)), tf.float32)

    @abc.abstractmethod
    def rate_at(self, step: tf.Tensor) -> Scalar:
        """The rate at a float32 step."""

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        # FtrlOptimizer converts its rate to a tensor without calling it first.
        return tf.cast(self(), dtype or tf.float32, name)


@dataclasses.dataclass(frozen=True)
class Warmup(Schedule):
    """Multiplies a rate or schedule by `min(1, (step + 1) / steps)`.

    >>> [float(Warmup(1.0, steps=4)(step)) for step in (0, 1, 100)]
    [0.25, 0.5, 1.0]
    """

    schedule_or_rate: LearningRate
    steps: int

    def __post_init__(self) -> None:
        require_positive("Warmup's steps", self.steps)
        as_rate(self.schedule_or_rate)

    def rate_at(self, step: tf.Tensor) -> tf.Tensor:
        """The inner rate, scaled down during the first steps."""
        rate = as_rate(self.schedule_or_rate)
        full = rate(step) if isinstance(rate, Schedule) else tf.cast(rate, tf.float32)
        return full * tf.minimum((step + 1.0) / self.steps, 1.0)


@dataclasses.dataclass(frozen=True)
class Cosine(Schedule):
    """Falls along half a cosine from `rate` to `rate * final_fraction` at `steps`, then stays.

    >>> [round(float(Cosine(1.0, steps=10)(step)), 3) for step in (0, 5, 10)]
    [1.0, 0.5, 0.0]
    """

    rate: float
    steps: int
    final_fraction: float = 0.0

    def __post_init__(self) -> None:
        require_positive("Cosine's rate", self.rate)
        require_positive("Cosine's steps", self.steps)
        if not 0 <= self.final_fraction <= 1:
            raise UsageError(f"final_fraction must be from 0 to 1, not {self.final_fraction!r}.")

    def rate_at(self, step: tf.Tensor) -> tf.Tensor:
        """The rate at that point of the cosine."""
        amplitude = self.rate * (1 - self.final_fraction) / 2
        angle = tf.minimum(step * (math.pi / self.steps), math.pi)
        return (self.rate - amplitude) + amplitude * tf.cos(angle)


@dataclasses.dataclass(frozen=True)
class Exponential(Schedule):
    """Multiplies `rate` by `decay` every `steps` steps: smoothly, or at once with `staircase`.

    >>> float(Exponential(1.0, steps=10, decay=0.5, staircase=True)(25))
    0.25
    """

    rate: float
    steps: int
    decay: float
    staircase: bool = False

    def __post_init__(self) -> None:
        for name in ("rate", "steps", "decay"):
            require_positive(f"Exponential's {name}", getattr(self, name))

    def rate_at(self, step: tf.Tensor) -> tf.Tensor:
        """The rate after that many steps of decay."""
        periods = step // self.steps if self.staircase else step / self.steps
        return self.rate * tf.pow(float(self.decay), periods)


@dataclasses.dataclass(frozen=True)
class _Function(Schedule):
    """A Keras schedule, a function of the step, or a function of nothing."""

    function: Callable[..., Scalar]

    def rate_at(self, step: tf.Tensor) -> Scalar:
        try:
            inspect.signature(self.function).bind()
        except TypeError:
            return self.function(step)
        return self.function()


def as_rate(learning_rate: LearningRate) -> Scalar | Schedule:
    """Checks a learning rate, and returns it as a number, a tensor or a `Schedule`."""
    if isinstance(learning_rate, Schedule):
        return learning_rate
    if callable(learning_rate):
        return _Function(learning_rate)
    if tf.is_tensor(learning_rate):
        return learning_rate
    if learning_rate != 0:
        require_positive("learning_rate", learning_rate)
    return float(learning_rate)

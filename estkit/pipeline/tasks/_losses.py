"""The losses of a numeric label, each with the link between its logits and the label's unit.

Tensors are float64, with a last axis for the label's numbers. Logits are 0 at the label's mean,
and 1 about a standard deviation above it.
"""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from estkit.pipeline.encoding import LabelScale
from estkit.pipeline.tasks._base import LinearFit, TrendTarget

Values = TypeVar("Values", np.ndarray, tf.Tensor)

_HUBER_WIDTH = 0.5  # in standard deviations
# Under a log link, the bounds of a prediction over the label's mean, as powers of e.
_LEAST_EXPONENT, _MOST_EXPONENT = -60.0, 20.0
# A label beyond this many times its prediction pulls no harder under the gamma loss.
_MOST_RATIO = 20.0
_REWEIGHTINGS = 6


class Loss(abc.ABC):
    """Its link is the identity, unless a subclass says otherwise.

    Quantiles are learnt after `warp`, a rising function that evens out the spread of the labels.
    """

    def __init__(self, scales: Sequence[LabelScale]) -> None:
        fields = [(each.mean, each.scale, each.low, each.high) for each in scales]
        self.mean, self.scale, self.low, self.high = np.transpose(fields)

    @abc.abstractmethod
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """As they are reported."""

    @abc.abstractmethod
    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Free of the label's unit, and near 1 at logits of 0."""

    def is_tame(self, labels: Values) -> Values:
        return (labels >= self.low) & (labels <= self.high)

    def predicted(self, logits: tf.Tensor) -> tf.Tensor:
        return logits * self.scale + self.mean

    def logits(self, predicted: np.ndarray) -> np.ndarray:
        return (predicted - self.mean) / self.scale

    def trend_target(self, labels: np.ndarray, weights: np.ndarray, fit: LinearFit) -> TrendTarget:
        """For a label of one number."""
        return TrendTarget(self.logits(labels), weights)

    @property
    def logit_unit(self) -> np.ndarray:
        """What a logit of 1 adds to the prediction, after the link."""
        return self.scale

    @property
    def warped_scale(self) -> np.ndarray:
        return self.scale

    @staticmethod
    def warp(values: Values) -> Values:
        return values

    def unwarp(self, values: tf.Tensor) -> tf.Tensor:
        """With a further axis, for the quantiles."""
        return values


class Squared(Loss):
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.square(labels - self.predicted(logits))

    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.square(self.logits(labels) - logits)


class Absolute(Loss):
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.abs(labels - self.predicted(logits))

    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.abs(self.logits(labels) - logits)


class Huber(Loss):
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self.training_errors(labels, logits) * self.scale**2

    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return huber(self.logits(labels) - logits, _HUBER_WIDTH)


class _LogLink(Loss):
    """Its errors are deviances, and both are least where it predicts the mean."""

    def __init__(self, scales: Sequence[LabelScale]) -> None:
        super().__init__(scales)
        self.mean = np.where(self.mean > 0, self.mean, 1.0)  # All training labels may be 0.
        # The spread of the logarithm, were the label log-normal.
        self.spread = np.sqrt(np.log1p(np.square(self.scale / self.mean)))

    @property
    def logit_unit(self) -> np.ndarray:
        return self.spread

    def predicted(self, logits: tf.Tensor) -> tf.Tensor:
        exponent = tf.clip_by_value(logits * self.spread, _LEAST_EXPONENT, _MOST_EXPONENT)
        return tf.exp(exponent) * self.mean

    def logits(self, predicted: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predicted / self.mean, np.exp(_LEAST_EXPONENT))) / self.spread


class Poisson(_LogLink):
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self.training_errors(labels, logits) * (self.mean * self.spread**2)

    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        shares, exponent = labels / self.mean, logits * self.spread
        excess = _exp(exponent, _MOST_EXPONENT) - shares
        return (tf.math.xlogy(shares, shares) - shares * exponent + excess) * (2 / self.spread**2)

    def is_tame(self, labels: Values) -> Values:
        return super().is_tame(labels) & (labels >= 0)

    def trend_target(self, labels: np.ndarray, weights: np.ndarray, fit: LinearFit) -> TrendTarget:
        """A label of 0 has no logarithm, so this is the last round of a Poisson regression."""
        shares = labels / self.mean

        def target(exponents: np.ndarray) -> TrendTarget:
            means = np.exp(exponents)
            return TrendTarget((exponents + shares / means - 1) / self.spread, weights * means)

        found = target(np.log((shares + 1) / 2))
        for _ in range(_REWEIGHTINGS):
            found = target((fit(found) * self.spread).clip(-_MOST_EXPONENT, np.log1p(shares.max())))
        return found

    @property
    def warped_scale(self) -> np.ndarray:
        return self.spread * np.sqrt(self.mean) / 2

    @staticmethod
    def warp(values: Values) -> Values:
        return values**0.5

    def unwarp(self, values: tf.Tensor) -> tf.Tensor:
        most = np.sqrt(self.mean * np.exp(_MOST_EXPONENT))[:, None]
        roots = tf.maximum(tf.minimum(values, most), 0)
        return roots * roots


class Gamma(_LogLink):
    def errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        ratios = labels / self.predicted(logits)
        return 2 * (ratios - tf.math.log(ratios) - 1)

    def training_errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        gaps = tf.math.log(labels / self.mean) - logits * self.spread
        return (_exp(gaps, np.log(_MOST_RATIO)) - gaps - 1) * (2 / self.spread**2)

    def is_tame(self, labels: Values) -> Values:
        return super().is_tame(labels) & (labels > 0)

    @property
    def warped_scale(self) -> np.ndarray:
        return self.spread

    @staticmethod
    def warp(values: Values) -> Values:
        return tf.math.log(values) if tf.is_tensor(values) else np.log(values)

    def unwarp(self, values: tf.Tensor) -> tf.Tensor:
        return tf.exp(tf.minimum(values, np.log(self.mean)[:, None] + _MOST_EXPONENT))


LOSSES: dict[str, type[Loss]] = {
    each.__name__.lower(): each for each in (Squared, Absolute, Huber, Poisson, Gamma)
}


def huber(errors: tf.Tensor, width: float) -> tf.Tensor:
    """Equal to their squares within `width`, and so twice what Huber defined."""
    near = tf.clip_by_value(errors, -width, width)
    return near * (2 * errors - near)


def _exp(values: tf.Tensor, limit: float) -> tf.Tensor:
    """It goes on as a straight line beyond `limit`."""
    near = tf.minimum(values, limit)
    return tf.exp(near) * (1 + (values - near))

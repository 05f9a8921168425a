"""Any head's loss on rows in memory, with the derivatives that boosting needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estkit.bridge import serving
from estkit.heads import Head

v1 = tf.compat.v1

_MOST_PROBES = 4
_CENTRING_STEPS, _HALVINGS = 30, 30


class Derivatives(NamedTuple):
    """Of the loss summed over the rows, by each logit. `loss` itself is the head's."""

    loss: float
    gradients: np.ndarray
    curvatures: np.ndarray


class Objective:
    """The loss of fixed rows, as a function of their logits.

    Args:
        labels, features: Arrays for the head, each with a row for each example.
        counts: How many examples each row stands for.
    """

    def __init__(self, head: Head, labels: Any, features: Any, counts: np.ndarray) -> None:
        self.shape = len(counts), head.logits_dimension
        self._arrays = tf.nest.flatten((labels, features))
        self._factors = (counts / counts.mean()).astype(np.float32)[:, None]
        with tf.Graph().as_default():
            self._logits = v1.placeholder(tf.float32, self.shape)
            self._fed = [v1.placeholder(_dtype(each), each.shape) for each in self._arrays]
            labels, features = tf.nest.pack_sequence_as((labels, features), self._fed)
            self._loss = head.loss(labels, self._logits, features)
            if any(not _is_sum(each) for each in getattr(head, "heads", [head])):
                self._factors *= len(counts)
            self._session = v1.Session()
            self._session.run(v1.tables_initializer())
        self._losses = self._call([self._loss])
        self._derivatives: Callable[[np.ndarray], list[Any]] | None = None

    def loss(self, logits: np.ndarray) -> float:
        """Infinite where it is undefined."""
        return float(np.nan_to_num(self._losses(logits)[0], nan=np.inf, posinf=np.inf))

    def derivatives(self, logits: np.ndarray) -> Derivatives:
        self._derivatives = self._derivatives or self._differentiated()
        loss, gradients, curvatures = self._derivatives(logits)
        # Where the loss is straight, as the absolute error is, a step is a typical error long.
        sizes = abs(gradients)
        straight = sizes.mean(0) * (sizes.sum() / max(abs(loss), 1e-30))
        curvatures = np.where(curvatures > 0, curvatures, straight)
        return Derivatives(float(loss), gradients * self._factors, curvatures * self._factors)

    def best_constant(self) -> np.ndarray:
        """The logits of the lowest loss that are the same for every row, by Newton's method."""
        constant = np.zeros(self.shape[1])
        for _ in range(_CENTRING_STEPS):
            loss, gradients, curvatures = self.derivatives(np.broadcast_to(constant, self.shape))
            step = gradients.sum(0, np.float64) / (curvatures.sum(0, np.float64) + 1e-30)
            trials = (constant - step / 2**halvings for halvings in range(_HALVINGS))
            better = (
                each for each in trials if self.loss(np.broadcast_to(each, self.shape)) < loss
            )
            if (found := next(better, None)) is None:
                break
            constant = found
        return constant

    def close(self) -> None:
        self._session.close()

    def _differentiated(self) -> Callable[[np.ndarray], list[Any]]:
        """The Hessian's diagonal takes a product for each logit. Of many, several share one.

        Random signs then make what they add to each other cancel out over a leaf's rows.
        """
        (rows, logits), probes = self.shape, min(self.shape[1], _MOST_PROBES)
        with self._session.graph.as_default():
            (gradients,) = v1.gradients(self._loss, self._logits)
            signs = tf.sign(tf.random.stateless_normal([rows, logits], [0, 0]))
            curvatures = tf.zeros(self.shape)
            for probe in range(probes):
                direction = signs * (np.arange(logits) % probes == probe).astype(np.float32)
                (product,) = v1.gradients(gradients, self._logits, direction)
                curvatures += 0.0 if product is None else direction * product
            return self._call([self._loss, tf.convert_to_tensor(gradients), curvatures])

    def _call(self, fetches: list[tf.Tensor]) -> Callable[[np.ndarray], list[Any]]:
        feeds = [each.name for each in (self._logits, *self._fed)]
        call = serving.direct_call(self._session, feeds, [each.name for each in fetches])
        return lambda logits: call(np.ascontiguousarray(logits, np.float32), *self._arrays)


def _dtype(array: np.ndarray) -> tf.DType:
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


def _is_sum(head: Head) -> bool:
    return head.loss_reduction in ("sum", v1.losses.Reduction.SUM)

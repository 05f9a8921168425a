"""One update from the mean gradient of several batches."""

from __future__ import annotations

import numbers

import tensorflow as tf

from estkit import gradients
from estkit.base import Gradient, Optimizer, Pairs
from estkit.bridge.variables import primary, single_variable
from estkit.errors import UsageError
from estkit.optimizers.wrapper import DelegatingOptimizer, PendingUpdate, Stage, run_if
from estkit.runtime import seeds


class AccumulatingOptimizer(DelegatingOptimizer):
    """Keeps the gradients of `steps` batches, and then applies their mean."""

    stage = Stage.ACCUMULATE

    def __init__(self, optimizer: Optimizer, steps: int) -> None:
        if not isinstance(steps, numbers.Integral) or steps < 1:
            raise UsageError(f"accumulate_steps must be a whole number from 1 up, not {steps!r}.")
        super().__init__(optimizer, "Accumulate")
        self.steps: int = int(steps)

    def update(self, pairs: Pairs, remainder: PendingUpdate) -> tf.Operation:
        store = _Store()
        totals = [
            (None if gradient is None else store.add(gradient, variable), variable)
            for gradient, variable in pairs
        ]
        count = store.count(self.steps)

        def apply() -> tf.Operation:
            means = [
                (None if total is None else gradients.scale(total, 1 / self.steps), variable)
                for total, variable in totals
            ]
            with tf.control_dependencies([remainder.apply(means)]):
                return store.clear()

        return run_if(count >= self.steps, apply, store.keep)


class _Store:
    """Running totals in local variables: each worker has its own, and no checkpoint has them."""

    def __init__(self) -> None:
        self._worker = tf.no_op().device
        self._totals: list[tuple[tf.Variable, tf.Tensor]] = []

    def count(self, steps: int) -> tf.Tensor:
        counter = self._variable("accumulated_batches", tf.TensorShape([]), tf.int32)
        with tf.control_dependencies(seeds.count_batches_with(counter, steps)):
            self._totals.append((counter, counter + 1))
        return self._totals[-1][1]

    def add(self, gradient: Gradient, variable: tf.Variable) -> Gradient:
        name, shape = f"{primary(variable).op.name}/accumulated", variable.shape
        if not isinstance(gradient, tf.IndexedSlices):
            return self._sum(name, tf.convert_to_tensor(gradient), shape)
        # Slices are queued, not summed into a table, so that they stay as small as the batches.
        return tf.IndexedSlices(
            self._queue(name, gradient.values, shape[1:]),
            self._queue(f"{name}_rows", gradient.indices, tf.TensorShape([])),
            gradient.dense_shape,
        )

    def keep(self) -> tf.Operation:
        return tf.group([kept.assign(total, read_value=False) for kept, total in self._totals])

    def clear(self) -> tf.Operation:
        return tf.group(
            [
                kept.assign(_zeros(kept.shape, kept.dtype), read_value=False)
                for kept, _ in self._totals
            ]
        )

    def _sum(self, name: str, value: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
        kept = self._variable(name, shape, value.dtype)
        self._totals.append((kept, kept + value))
        return self._totals[-1][1]

    def _queue(self, name: str, rows: tf.Tensor, row_shape: tf.TensorShape) -> tf.Tensor:
        kept = self._variable(name, tf.TensorShape([None, *row_shape]), rows.dtype)
        self._totals.append((kept, tf.concat([kept, rows], axis=0)))
        return self._totals[-1][1]

    def _variable(self, name: str, shape: tf.TensorShape, dtype: tf.DType) -> tf.Variable:
        local = [tf.compat.v1.GraphKeys.LOCAL_VARIABLES]
        with tf.device(self._worker):
            return single_variable(name, lambda: _zeros(shape, dtype), local, shape)


def _zeros(shape: tf.TensorShape, dtype: tf.DType) -> tf.Tensor:
    return tf.zeros([size or 0 for size in shape], dtype)

"""`tf.contrib.opt`'s optimizers. Their weight decay comes first, and is not times the rate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from estkit import optimizers
from estkit.base import LearningRate, Optimizer, Scalar

train = tf.compat.v1.train


class DecoupledWeightDecayExtension(tf.compat.v1.train.Optimizer):
    """Listed before an optimizer among a class's bases, shrinks the weights ahead of each step.

    A sparse gradient shrinks only its own rows. `minimize` and `apply_gradients` take a
    `decay_var_list`, which is every variable by default.
    """

    def __init__(self, weight_decay: LearningRate, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decayed: Sequence[tf.Variable] | None = None

    def minimize(
        self, *args: Any, decay_var_list: Sequence[tf.Variable] | None = None, **kwargs: Any
    ) -> tf.Operation:
        minimize = super().minimize
        return self._decaying(decay_var_list, lambda: minimize(*args, **kwargs))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[tf.Tensor | tf.IndexedSlices | None, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
        decay_var_list: Sequence[tf.Variable] | None = None,
    ) -> tf.Operation:
        apply = super().apply_gradients
        return self._decaying(decay_var_list, lambda: apply(grads_and_vars, global_step, name))

    def _decaying(
        self, variables: Sequence[tf.Variable] | None, build: Callable[[], tf.Operation]
    ) -> tf.Operation:
        outer = self._decayed
        self._decayed = variables or outer
        try:
            return build()
        finally:
            self._decayed = outer

    def _shrunk(self, variable: tf.Variable, grad: tf.Tensor, rows: tf.Tensor | None = None) -> Any:
        """The scope of ops that wait for the decay, which itself waits for the gradient."""
        if self._decayed and not any(variable is each for each in self._decayed):
            return tf.control_dependencies([])
        decay = tf.cast(self._call_if_callable(self._weight_decay), variable.dtype.base_dtype)
        with tf.control_dependencies([grad]):
            if rows is None:
                shrunk = variable.assign_sub(decay * variable, self._use_locking)
            else:
                change = tf.IndexedSlices(decay * tf.gather(variable, rows), rows)
                shrunk = variable.scatter_sub(change, self._use_locking)
        return tf.control_dependencies([shrunk])

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._shrunk(var, grad):
            return super()._apply_dense(grad, var)

    def _resource_apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        with self._shrunk(var, grad):
            return super()._resource_apply_dense(grad, var)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        with self._shrunk(var, grad.values, grad.indices):
            return super()._apply_sparse(grad, var)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        with self._shrunk(var, grad, indices):
            return super()._resource_apply_sparse(grad, var, indices)


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[Optimizer]:
    """A class that takes `weight_decay`, and then the arguments of `base_optimizer`."""
    return type(f"{base_optimizer.__name__}W", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.compat.v1.train.AdamOptimizer):
    """Adam, after multiplying the weights by `1 - weight_decay`."""

    def __init__(
        self,
        weight_decay: LearningRate,
        learning_rate: LearningRate = 0.001,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.compat.v1.train.MomentumOptimizer):
    """Momentum, after multiplying the weights by `1 - weight_decay`."""

    def __init__(
        self,
        weight_decay: LearningRate,
        learning_rate: LearningRate,
        momentum: Scalar,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)


def LazyAdamOptimizer(
    learning_rate: LearningRate = 0.001,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    use_locking: bool = False,
    name: str = "Adam",
) -> Optimizer:
    """estkit's `LazyAdamOptimizer`, which takes no locks, and whose slots are named as Adam's."""
    return optimizers.LazyAdamOptimizer(learning_rate, beta1, beta2, epsilon, name)

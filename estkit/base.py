"""The core types, named once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import tensorflow as tf

Feature: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
Features: TypeAlias = Mapping[str, Feature]
# A dict for a MultiHead; None in PREDICT.
Labels: TypeAlias = Feature | Mapping[str, Feature] | None
Logits: TypeAlias = tf.Tensor | Mapping[str, tf.Tensor]
Activation: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
Scalar: TypeAlias = float | tf.Tensor

Optimizer: TypeAlias = tf.compat.v1.train.Optimizer
# A number, a tensor, a schedule, or a function of the step or of nothing.
LearningRate: TypeAlias = Scalar | Callable[..., Scalar]

# These have no public base class, or one for each version of Keras.
FeatureColumn: TypeAlias = Any
KerasOptimizer: TypeAlias = Any
RNNCell: TypeAlias = Any

OptimizerLike: TypeAlias = (
    str | Optimizer | KerasOptimizer | Callable[[], Optimizer | KerasOptimizer]
)
Partitioner: TypeAlias = Callable[[tf.TensorShape, tf.DType], list[int]]

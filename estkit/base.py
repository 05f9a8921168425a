"""The core types, named once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

Feature: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
Features: TypeAlias = Mapping[str, Feature]
# A dict for a MultiHead; None in PREDICT.
Labels: TypeAlias = Feature | Mapping[str, Feature] | None
Logits: TypeAlias = tf.Tensor | Mapping[str, tf.Tensor]
Activation: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
Scalar: TypeAlias = float | tf.Tensor
# The keys of a MultiHead are (head name, key) pairs.
PredictionKey: TypeAlias = str | tuple[str, "PredictionKey"]
Predictions: TypeAlias = dict[PredictionKey, tf.Tensor]
MetricOps: TypeAlias = dict[str, tuple[tf.Tensor, tf.Operation]]
# It may take `mode`, `params` and `config`, and returns a dataset or (features, labels).
InputFn: TypeAlias = Callable[..., tf.data.Dataset | tuple[Features, Labels]]

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Pair: TypeAlias = tuple[Gradient | None, tf.Variable]
Pairs: TypeAlias = Sequence[Pair]
Transform: TypeAlias = Callable[[Pairs], Pairs]
# Factors by variable, by its `ref()` or by its name.
Multipliers: TypeAlias = Mapping[tf.Variable | Hashable, Scalar]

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

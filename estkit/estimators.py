"""The stock Estimator classes' constructors, in front of the canned model_fns.

Each takes any further key of its model_fn's `params` as a keyword argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, final

import tensorflow as tf

from estkit import heads
from estkit.heads.losses import DEFAULT_REDUCTION
from estkit.models import params as settings
from estkit.models.dnn import dnn_model_fn
from estkit.models.rnn import rnn_model_fn

__all__ = ["DNNClassifier", "DNNEstimator", "DNNRegressor", "RNNClassifier", "RNNEstimator"]


@final
class DNNEstimator(tf.estimator.Estimator):
    """A feed-forward network with any head."""

    def __init__(
        self,
        head: Any,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: Any = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
        **params: Any,
    ) -> None:
        params |= _dnn(hidden_units, feature_columns, optimizer, activation_fn, dropout, batch_norm)
        super().__init__(
            _bound(dnn_model_fn, head, params), model_dir, config, None, warm_start_from
        )


@final
class DNNClassifier(tf.estimator.Estimator):
    """A feed-forward network for two or more classes."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = DEFAULT_REDUCTION,
        batch_norm: bool = False,
        **params: Any,
    ) -> None:
        head = settings.classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        params |= _dnn(hidden_units, feature_columns, optimizer, activation_fn, dropout, batch_norm)
        super().__init__(
            _bound(dnn_model_fn, head, params), model_dir, config, None, warm_start_from
        )


@final
class DNNRegressor(tf.estimator.Estimator):
    """A feed-forward network for one or more numbers."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = DEFAULT_REDUCTION,
        batch_norm: bool = False,
        **params: Any,
    ) -> None:
        head = heads.RegressionHead(label_dimension, weight_column, loss_reduction)
        params |= _dnn(hidden_units, feature_columns, optimizer, activation_fn, dropout, batch_norm)
        super().__init__(
            _bound(dnn_model_fn, head, params), model_dir, config, None, warm_start_from
        )


@final
class RNNEstimator(tf.estimator.Estimator):
    """A recurrent network with any head."""

    def __init__(
        self,
        head: Any,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        units: int | Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[..., Any] | None = None,
        return_sequences: bool = False,
        model_dir: Any = None,
        optimizer: Any = "Adagrad",
        config: Any = None,
        warm_start_from: Any = None,
        **params: Any,
    ) -> None:
        params |= _rnn(
            sequence_feature_columns, context_feature_columns, units, cell_type, rnn_cell_fn
        )
        params.update(return_sequences=return_sequences, optimizer=optimizer)
        super().__init__(
            _bound(rnn_model_fn, head, params), model_dir, config, None, warm_start_from
        )


@final
class RNNClassifier(tf.estimator.Estimator):
    """A recurrent network that gives a class to each sequence, or to each step."""

    def __init__(
        self,
        sequence_feature_columns: Iterable[Any],
        context_feature_columns: Iterable[Any] | None = None,
        units: int | Iterable[int] | None = None,
        cell_type: Any = None,
        rnn_cell_fn: Callable[..., Any] | None = None,
        return_sequences: bool = False,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Adagrad",
        loss_reduction: str = DEFAULT_REDUCTION,
        sequence_mask: str = "sequence_mask",
        config: Any = None,
        warm_start_from: Any = None,
        **params: Any,
    ) -> None:
        head = settings.classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        if return_sequences:
            head = heads.SequentialHeadWrapper(head, sequence_mask)
        params |= _rnn(
            sequence_feature_columns, context_feature_columns, units, cell_type, rnn_cell_fn
        )
        params.update(return_sequences=return_sequences, optimizer=optimizer)
        super().__init__(
            _bound(rnn_model_fn, head, params), model_dir, config, None, warm_start_from
        )


def _dnn(
    hidden_units: Any, columns: Any, optimizer: Any, activation: Any, dropout: Any, batch_norm: bool
) -> dict[str, Any]:
    return {
        "hidden_units": settings.sizes("hidden_units", hidden_units),
        "feature_columns": tuple(columns or ()),
        "optimizer": optimizer,
        "activation_fn": activation,
        "dropout": dropout,
        "batch_norm": batch_norm,
    }


def _rnn(sequences: Any, context: Any, units: Any, cell_type: Any, cell_fn: Any) -> dict[str, Any]:
    params = {
        "sequence_feature_columns": tuple(sequences or ()),
        "context_feature_columns": tuple(context or ()),
        "units": units,
        "cell_type": "simple_rnn" if cell_type is None and cell_fn is None else cell_type,
        "rnn_cell_fn": cell_fn,
    }
    settings.check_cell_choice(params)
    return params


def _bound(model_fn: Callable[..., Any], head: Any, params: dict[str, Any]) -> Callable[..., Any]:
    """Closes over the params, as the stock classes do: Estimator would deep-copy them, and not
    every column, initializer or optimizer can be copied."""
    keys = settings.DNN_KEYS if model_fn is dnn_model_fn else settings.RNN_KEYS
    given = settings.checked({"head": head, **params}, keys)
    return lambda features, labels, mode, config: model_fn(features, labels, mode, given, config)

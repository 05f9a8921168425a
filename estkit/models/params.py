"""The keys of the canned model_fns' `params`, their checks and their defaults."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estkit import heads
from estkit.errors import UsageError, suggestion
from estkit.heads.losses import DEFAULT_REDUCTION
from estkit.models.spec import TRAINING_KEYS

Params = Mapping[str, Any]

_SHARED_KEYS = frozenset(TRAINING_KEYS) | {
    "activation_fn",
    "dropout",
    "head",
    "hidden_units",
    "input_layer_partitioner",
    "linear_feature_columns",
    "n_classes",
}
DNN_KEYS = _SHARED_KEYS | {"batch_norm", "feature_columns"}
RNN_KEYS = _SHARED_KEYS | {
    "bidirectional",
    "cell_type",
    "context_feature_columns",
    "input_dropout",
    "num_units",
    "pooling",
    "return_sequences",
    "rnn_cell_fn",
    "sequence_feature_columns",
    "sequence_length_key",
    "units",
}

_MIN_TABLE_SLICE_BYTES = 64 << 20
_ACTIVATIONS = ("elu", "gelu", "linear", "relu", "selu", "sigmoid", "softplus", "swish", "tanh")


def checked(params: Params | None, valid: frozenset[str]) -> Params:
    for key in params or ():
        if key not in valid:
            raise UsageError(f"Unknown key {key!r} in params. {suggestion(key, valid)}")
    return params or {}


def check_features(features: Any) -> None:
    if not isinstance(features, Mapping):
        raise ValueError(
            f"features should be a dictionary of `Tensor`s. Given type: {type(features)}. "
            "Have the input_fn give ({'name': tensor}, labels)."
        )


def either(params: Params, key: str, other: str) -> Any:
    """The value of whichever of two exclusive keys is set."""
    given = [params[k] for k in (key, other) if params.get(k) is not None]
    if len(given) > 1:
        raise UsageError(f"params has both {key!r} and {other!r}. Remove one of them.")
    return given[0] if given else None


def head(params: Params) -> Any:
    either(params, "head", "n_classes")
    if params.get("head") is None:
        n_classes = params.get("n_classes")
        return classifier_head(2 if n_classes is None else n_classes)
    if not hasattr(params["head"], "create_estimator_spec"):
        raise UsageError(f"head must be one of estkit.heads, not {params['head']!r}.")
    return params["head"]


def classifier_head(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = DEFAULT_REDUCTION,
) -> Any:
    if n_classes == 2:
        return heads.BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return heads.MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)


def check_cell_choice(params: Params) -> None:
    built_in = any(params.get(key) is not None for key in ("units", "num_units", "cell_type"))
    if built_in and params.get("rnn_cell_fn") is not None:
        raise UsageError("units and cell_type must not be specified when using rnn_cell_fn.")


def sizes(key: str, value: Any) -> list[int]:
    """Layer sizes, from one number or several."""
    values = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in values):
        raise UsageError(f"{key} must be positive integers, such as [128, 64], not {value!r}.")
    return [int(size) for size in values]


def dropout_rate(params: Params, key: str, mode: str) -> float:
    rate = params.get(key) or 0.0
    if not (isinstance(rate, numbers.Real) and 0 <= float(rate) < 1):
        raise UsageError(f"{key} is the share to drop, at least 0 and below 1, not {rate!r}.")
    return float(rate) if mode == tf.estimator.ModeKeys.TRAIN else 0.0


def activation(params: Params) -> Callable[[tf.Tensor], tf.Tensor] | None:
    chosen = params.get("activation_fn", tf.nn.relu)
    if chosen is None or callable(chosen):
        return chosen
    if chosen not in _ACTIVATIONS:
        raise UsageError(f"Unknown activation_fn {chosen!r}. {suggestion(chosen, _ACTIVATIONS)}")
    return None if chosen == "linear" else getattr(tf.nn, chosen)


def partitioner(config: Any, **options: Any) -> Any:
    """Spreads a large variable over the parameter servers; None when there are not several."""
    servers = config.num_ps_replicas if config is not None else 0
    return tf.compat.v1.min_max_variable_partitioner(servers, **options) if servers > 1 else None


def input_partitioner(params: Params, config: Any) -> Any:
    default = partitioner(config, min_slice_size=_MIN_TABLE_SLICE_BYTES)
    return params.get("input_layer_partitioner") or default

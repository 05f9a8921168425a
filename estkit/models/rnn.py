"""The recurrent model: sequences, context and an optional wide part."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estkit import heads, layers
from estkit.base import Features
from estkit.errors import UsageError
from estkit.layers import features as forms
from estkit.layers.recurrence.foreign import stable_variable_names
from estkit.models import default_columns, parts
from estkit.models import params as settings
from estkit.models.params import Params
from estkit.models.spec import estimator_spec

_DEFAULT_UNITS = (64,)
_DEFAULT_CELL_TYPE = "lstm"


def rnn_model_fn(
    features: Features, labels: Any, mode: str, params: Params | None = None, config: Any = None
) -> tf.estimator.EstimatorSpec:
    """A model_fn for `tf.estimator.Estimator`. `params` may hold any of `RNN_KEYS`."""
    settings.check_features(features)
    params = settings.checked(params, settings.RNN_KEYS)
    if params.get("return_sequences") and params.get("head") is None:
        head = heads.SequentialHeadWrapper(settings.head(params))
    else:
        head = settings.head(params)
    mask_keys = _mask_keys(head, bool(params.get("return_sequences")))
    params = _with_columns(features, params, getattr(head, "feature_keys", ()))
    logits, lengths = rnn_logits(features, head.logits_dimension, mode, params, config)
    masks = {key: tf.sequence_mask(lengths, tf.shape(logits)[1]) for key in mask_keys}
    return estimator_spec(
        head,
        features={**masks, **features},  # A mask from the input_fn can leave out more steps.
        labels=labels,
        mode=mode,
        logits=logits,
        params=params,
        config=config,
        linear_variables=parts.linear_variables(),
    )


def rnn_logits(
    features: Features, logits_dimension: int, mode: str, params: Params, config: Any = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The network alone, and each row's length. `params` must name its columns.

    The logits are [batch, logits_dimension], or [batch, time, logits_dimension] with
    `return_sequences`.
    """
    per_step = bool(params.get("return_sequences"))
    with parts.scope("rnn", settings.partitioner(config)):
        with parts.scope("input_from_feature_columns", settings.input_partitioner(params, config)):
            net, lengths = _sequence_inputs(features, mode, params)
            columns = params.get("context_feature_columns")
            context = layers.input_layer(features, columns) if columns else None
        steps = tf.shape(net)[1]
        net = layers.dropout(net, settings.dropout_rate(params, "input_dropout", mode), config)
        given = params.get("hidden_units")
        hidden_units = [] if given is None else settings.sizes("hidden_units", given)
        # Context needs some later layer in which to meet the sequence: a dense one, or the cell.
        early, late = (None, context) if hidden_units else (context, None)
        net = _joined(_encode(_joined(net, early), lengths, mode, params, config), late)
        logits = parts.dense_stack(net, hidden_units, logits_dimension, mode, params, config)
    if params.get("linear_feature_columns"):
        options = {"lengths": lengths, "steps": steps if per_step else None}
        logits += parts.linear_logits(features, logits_dimension, params, config, **options)
    if per_step and mode == tf.estimator.ModeKeys.PREDICT:
        logits = tf.where(tf.sequence_mask(lengths, steps)[:, :, None], logits, 0.0)
    return logits, lengths


def _joined(net: tf.Tensor, context: tf.Tensor | None) -> tf.Tensor:
    if context is None:
        return net
    if net.shape.rank == 3:
        context = tf.tile(context[:, None], [1, tf.shape(net)[1], 1])
    return tf.concat([net, context], -1)


def _with_columns(features: Features, params: Params, head_keys: Any) -> Params:
    if params.get("sequence_feature_columns") is not None:
        return params
    if params.get("context_feature_columns"):
        raise UsageError("params has context_feature_columns. Add sequence_feature_columns too.")
    skip = {*head_keys, params.get("sequence_length_key")}
    sequences, context = default_columns.for_rnn(features, skip)
    return {**params, "sequence_feature_columns": sequences, "context_feature_columns": context}


def _mask_keys(head: Any, per_step: bool) -> set[str]:
    keys = {getattr(one, "input_sequence_mask_key", "") for one in getattr(head, "heads", [head])}
    if per_step and "" in keys:
        raise UsageError("With return_sequences, wrap the head in heads.SequentialHeadWrapper.")
    if not per_step and keys != {""}:
        raise UsageError("A SequentialHeadWrapper needs return_sequences=True.")
    return keys - {""}


def _sequence_inputs(features: Features, mode: str, params: Params) -> tuple[tf.Tensor, tf.Tensor]:
    key = params.get("sequence_length_key")
    # A serving request need not carry lengths: its padding shows them.
    absent = key is None or (mode == tf.estimator.ModeKeys.PREDICT and key not in features)
    return layers.sequence_input_layer(
        features,
        params.get("sequence_feature_columns") or (),
        None if absent else forms.get(features, str(key)),
        equal_lengths=key is None,
    )


def _encode(
    net: tf.Tensor, lengths: tf.Tensor, mode: str, params: Params, config: Any
) -> tf.Tensor:
    """The recurrent layers, pooled unless `return_sequences` is set."""
    pooling = params.get("pooling")
    if pooling and params.get("return_sequences"):
        raise UsageError("pooling has no meaning with return_sequences. Remove one of them.")
    rate = settings.dropout_rate(params, "dropout", mode)
    directions = ("forward", "backward") if params.get("bidirectional") else ("forward",)
    training = mode == tf.estimator.ModeKeys.TRAIN
    options: dict[str, Any] = {"training": training, "split": len(directions) == 1}
    stacks = [_cells(params, mode, direction) for direction in directions]
    for number, level in enumerate(zip(*stacks, strict=True)):
        if number == len(stacks[0]) - 1 and not params.get("return_sequences"):
            options["pooling"] = pooling or "last"
        outputs = []
        for direction, (cell, units) in zip(directions, level, strict=True):
            name, reverse = f"layer_{number}/{direction}", direction == "backward"
            outputs.append(
                layers.recurrent_layer(
                    net, lengths, cell, units, reverse=reverse, name=name, **options
                )
            )
        net = layers.dropout(tf.concat(outputs, -1), rate, config, f"layer_{number}/dropout")
    return net


def _cells(params: Params, mode: str, direction: str) -> list[tuple[Any, int | None]]:
    """Each layer's cell type with its units, or its cell object."""
    units = settings.either(params, "units", "num_units")
    cell_type, cell_fn = params.get("cell_type"), params.get("rnn_cell_fn")
    settings.check_cell_choice(params)
    cells: list[tuple[Any, int | None]]
    with tf.compat.v1.variable_scope(f"{direction}_cells"), stable_variable_names():
        if cell_fn is not None:
            made = _call_cell_fn(cell_fn, mode)
            cells = [(cell, None) for cell in (made if isinstance(made, list | tuple) else [made])]
        else:
            sizes = settings.sizes("units", _DEFAULT_UNITS if units is None else units)
            if callable(cell_type):
                cells = [(cell_type(units=size), None) for size in sizes]
            else:
                cells = [(cell_type or _DEFAULT_CELL_TYPE, size) for size in sizes]
    if not cells:
        raise UsageError("The RNN needs at least one layer: set units, such as [64].")
    return cells


def _call_cell_fn(cell_fn: Callable[..., Any], mode: str) -> Any:
    if hasattr(cell_fn, "state_size") or not callable(cell_fn):
        raise UsageError(f"rnn_cell_fn must be a function that makes a new cell, not {cell_fn!r}.")
    parameters = inspect.signature(cell_fn).parameters
    if "mode" in parameters and parameters["mode"].kind != inspect.Parameter.POSITIONAL_ONLY:
        return cell_fn(mode=mode)
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    needs_one = any(p.kind in positional and p.default is p.empty for p in parameters.values())
    return cell_fn(mode) if needs_one else cell_fn()

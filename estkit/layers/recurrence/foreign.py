"""Runs a cell object that a user supplies: v1-style, Keras 2 or Keras 3."""

from __future__ import annotations

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estkit.base import RNNCell
from estkit.errors import UsageError

v1 = tf.compat.v1


@contextlib.contextmanager
def stable_variable_names() -> Iterator[None]:
    """Names new variables after the variable scope.

    Keras 3 numbers its layers per process, so evaluation would look for other names than the
    ones that training saved.
    """
    seen: Counter[str] = Counter()

    def create(next_creator: Callable[..., Any], **options: Any) -> Any:
        scope, name = v1.get_variable_scope().name, options.get("name") or "variable"
        if name.startswith(f"{scope}/"):  # From get_variable.
            return next_creator(**options)
        name = f"{scope}/{name.rpartition('/')[2]}"
        seen[name] += 1
        suffix = f"_{seen[name] - 1}" if seen[name] > 1 else ""
        with v1.get_default_graph().name_scope(None):
            return next_creator(**{**options, "name": name + suffix})

    with v1.variable_creator_scope(create):
        yield


def scan_cell(cell: RNNCell, inputs: tf.Tensor, lengths: tf.Tensor, training: bool) -> tf.Tensor:
    """The cell's outputs for time-major `inputs`."""
    _check(cell)
    start = _initial_state(cell, tf.shape(inputs)[1])
    call = cell.call if hasattr(cell, "call") else cell
    takes_training = "training" in inspect.signature(call).parameters
    options = {"training": training} if takes_training else {}

    def step(carried: Any, current: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        (_, state), (values, running) = carried, current
        output, new_state = cell(values, tf.nest.pack_sequence_as(start, state), **options)
        # A finished row keeps its state, or an unbounded cell could overflow on the padding.
        pairs = zip(tf.nest.flatten(new_state), state, strict=True)
        return output, [v1.where(running, new, old) for new, old in pairs]

    running = tf.range(tf.shape(inputs)[0])[:, None] < lengths
    state = tf.nest.flatten(start)
    with stable_variable_names():  # Variables cannot be made inside the loop.
        output, _ = step((None, state), (inputs[0], running[0]))
    with v1.variable_scope(v1.get_variable_scope(), reuse=True, auxiliary_name_scope=False):
        return tf.scan(step, (inputs, running), (tf.zeros_like(output), state))[0]


def _check(cell: RNNCell) -> None:
    is_whole_layer = hasattr(cell, "return_sequences")
    if is_whole_layer or isinstance(cell, type) or not hasattr(cell, "state_size"):
        raise UsageError(
            f"{cell!r} is not a cell. Give a cell_type such as 'lstm', or an object that has "
            "`state_size` and maps (inputs, state) to (output, state): LSTMCell(64) is one, "
            "LSTM(64) is not."
        )
    for inner in getattr(cell, "cells", [cell]):
        drops = getattr(inner, "dropout", 0) or getattr(inner, "recurrent_dropout", 0)
        if drops and hasattr(inner, "seed_generator"):
            raise UsageError(
                "A Keras 3 cell would drop the same units at every training step here. Remove its "
                "dropout and recurrent_dropout, and set params['dropout'] or ['input_dropout']."
            )


def _initial_state(cell: RNNCell, batch: tf.Tensor) -> Any:
    if hasattr(cell, "zero_state"):
        return cell.zero_state(batch, tf.float32)
    if hasattr(cell, "get_initial_state"):
        takes_dtype = "dtype" in inspect.signature(cell.get_initial_state).parameters
        options = {"dtype": tf.float32} if takes_dtype else {}
        state = cell.get_initial_state(batch_size=batch, **options)
    else:
        state = tf.nest.map_structure(
            lambda size: tf.zeros([batch, *tf.TensorShape(size)]), cell.state_size
        )
    is_keras = hasattr(cell, "call")  # Keras cells take a list even of one state.
    return [state] if is_keras and not tf.nest.is_nested(state) else state

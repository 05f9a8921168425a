"""One step of each built-in cell, forward and backward. Weights are laid out as in Keras."""

from __future__ import annotations

import abc
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from estkit.layers.compiled import with_xla

Tensors = tuple[tf.Tensor, ...]


class Weights(NamedTuple):
    """A layer's variables, as tensors."""

    kernel: tf.Tensor  # [input width, gates * units]
    recurrent_kernel: tf.Tensor  # [units, gates * units]
    bias: tf.Tensor  # [gates * units]; for a GRU, one row for each kernel


class Cell(abc.ABC):
    """The element-wise part of a step. The loops do the matrix products."""

    gates: int
    states: int
    records: int
    products: int  # 1 if it needs only the sum of the input's and the last output's; else 2.

    def initial_bias(self, units: int) -> np.ndarray:
        """The bias before training."""
        return np.zeros(self.gates * units, np.float32)

    @abc.abstractmethod
    def forward(self, products: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        """The next state, which starts with the output, and a record for `backward`."""

    @abc.abstractmethod
    def backward(self, record: Tensors, d_state: Tensors) -> tuple[Tensors, Tensors]:
        """The gradients of `products` and of `state`.

        The last output's leaves out the path through its product, and is None if that is all.
        """

    def with_product(self, d_state: Tensors, d_output: tf.Tensor) -> Tensors:
        """Completes the state's gradient from `backward` with the path that it left out."""
        direct, *rest = d_state
        return (d_output if direct is None else d_output + direct, *rest)


class Basic(Cell):
    """The hyperbolic tangent of the summed products."""

    gates, states, records, products = 1, 1, 1, 1

    def forward(self, products: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        output = tf.tanh(products[0])
        return (output,), (output,)

    def backward(self, record: Tensors, d_state: Tensors) -> tuple[Tensors, Tensors]:
        return (_d_tanh(record[0], d_state[0]),), (None,)


class LSTM(Cell):
    """Its gates are input, forget, candidate and output, in that order."""

    gates, states, records, products = 4, 2, 6, 1

    def initial_bias(self, units: int) -> np.ndarray:
        return np.repeat(np.array([0, 1, 0, 0], np.float32), units)  # Forget little at first.

    def forward(self, products: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        i, f, g, o = tf.split(products[0], 4, 1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        memory = f * state[1] + i * g
        squashed = tf.tanh(memory)
        return (o * squashed, memory), (i, f, g, o, state[1], squashed)

    def backward(self, record: Tensors, d_state: Tensors) -> tuple[Tensors, Tensors]:
        i, f, g, o, old_memory, squashed = record
        d_memory = d_state[1] + _d_tanh(squashed, d_state[0] * o)
        d_gates = (
            _d_sigmoid(i, d_memory * g),
            _d_sigmoid(f, d_memory * old_memory),
            _d_tanh(g, d_memory * i),
            _d_sigmoid(o, d_state[0] * squashed),
        )
        return (tf.concat(d_gates, 1),), (None, d_memory * f)


class GRU(Cell):
    """Resets after the recurrent product, as Keras, PyTorch and cuDNN do."""

    gates, states, records, products = 3, 1, 5, 2

    def initial_bias(self, units: int) -> np.ndarray:
        return np.zeros([2, 3 * units], np.float32)

    def forward(self, products: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        x_keep, x_reset, x_new = tf.split(products[0], 3, 1)
        h_keep, h_reset, h_new = tf.split(products[1], 3, 1)
        keep, reset = tf.sigmoid(x_keep + h_keep), tf.sigmoid(x_reset + h_reset)
        new = tf.tanh(x_new + reset * h_new)
        gap = state[0] - new
        return (new + keep * gap,), (keep, reset, new, h_new, gap)

    def backward(self, record: Tensors, d_state: Tensors) -> tuple[Tensors, Tensors]:
        keep, reset, new, h_new, gap = record
        d_kept = d_state[0] * keep
        d_new = _d_tanh(new, d_state[0] - d_kept)
        shared = _d_sigmoid(keep, d_state[0] * gap), _d_sigmoid(reset, d_new * h_new)
        return tuple(tf.concat([*shared, d], 1) for d in (d_new, d_new * reset)), (d_kept,)


class Compiled(Cell):
    """Another cell under XLA. It sees a single step, so one compilation serves every length."""

    def __init__(self, cell: Cell) -> None:
        self.gates, self.states = cell.gates, cell.states
        self.records, self.products = cell.records, cell.products
        self._forward, self._backward = with_xla(cell.forward), with_xla(cell.backward)

    def forward(self, products: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        return self._forward(products, state)

    def backward(self, record: Tensors, d_state: Tensors) -> tuple[Tensors, Tensors]:
        return self._backward(record, d_state)


CELLS: dict[str, Cell] = {"lstm": LSTM(), "gru": GRU(), "basic_rnn": Basic()}
CELLS["simple_rnn"] = CELLS["basic_rnn"]


def _d_sigmoid(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.SigmoidGrad(y=output, dy=d_output)


def _d_tanh(output: tf.Tensor, d_output: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TanhGrad(y=output, dy=d_output)

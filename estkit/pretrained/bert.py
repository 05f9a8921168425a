"""The BERT encoder (Devlin and others, 2019).

Rows lie end to end, as [pieces, width]. Only attention pads them, so padding costs little.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from estkit.pretrained.description import Architecture
from estkit.pretrained.store import checkpoint_name

v1 = tf.compat.v1

_Move = Callable[[tf.Tensor], tf.Tensor]

_ROWS_AT_ONCE = 16
MASKED = -1e9
_ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_new": functools.partial(tf.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": functools.partial(tf.nn.gelu, approximate=True),
    "relu": tf.nn.relu,
}


class Bert:
    """Makes its variables in the current scope. Only those of the top layers are trainable.

    The embeddings never are: few of their rows would be seen, and the rest would be left behind.
    """

    def __init__(self, architecture: Architecture, trainable_layers: int) -> None:
        self._architecture = architecture
        count = architecture.num_hidden_layers
        self._layers = [f"encoder.layer.{number}." for number in range(count)]
        trainable = tuple(self._layers[count - trainable_layers :])
        self._weights = {
            name: v1.get_variable(
                checkpoint_name(name),
                shape,
                initializer=v1.zeros_initializer(),
                trainable=name.startswith(trainable),
                use_resource=True,
            )
            for name, shape in architecture.shapes().items()
        }

    def start_from(self, checkpoint: str) -> None:
        """Has the variables' initialisers read this checkpoint."""
        variables = {checkpoint_name(name): each for name, each in self._weights.items()}
        v1.train.init_from_checkpoint(checkpoint, variables)

    def __call__(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """From [rows, pieces], with the start and end marks, to a vector for each of the ids."""
        return self._encode(ids, training=True)

    def _encode(self, ids: tf.RaggedTensor, training: bool) -> tf.Tensor:
        rows = _Rows(ids, self._architecture, training)
        net = tf.gather(self._weights["embeddings.word_embeddings.weight"], ids.values)
        net += tf.gather(self._weights["embeddings.position_embeddings.weight"], rows.positions)
        net += tf.gather(self._weights["embeddings.token_type_embeddings.weight"], 0)
        net = self._normalised(net, "embeddings.LayerNorm")
        activation = _ACTIVATIONS[self._architecture.hidden_act]
        for layer in self._layers:
            attended = self._attention(net, rows, f"{layer}attention.self.")
            net += self._dense(attended, f"{layer}attention.output.dense")
            net = self._normalised(net, f"{layer}attention.output.LayerNorm")
            inner = activation(self._dense(net, f"{layer}intermediate.dense"))
            net += self._dense(inner, f"{layer}output.dense")
            net = self._normalised(net, f"{layer}output.LayerNorm")
        return net

    def in_blocks(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """The same, a few rows at a time, so that attention's memory does not grow with a batch."""
        width = self._architecture.hidden_size
        blocks = tf.cast(-(-ids.nrows() // _ROWS_AT_ONCE), tf.int32)

        def encode(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            splits = ids.row_splits[index * _ROWS_AT_ONCE : (index + 1) * _ROWS_AT_ONCE + 1]
            values = ids.values[splits[0] : splits[-1]]
            block = tf.RaggedTensor.from_row_splits(values, splits - splits[0], validate=False)
            return index + 1, done.write(index + 1, self._encode(block, training=False))

        done = tf.TensorArray(tf.float32, blocks + 1, infer_shape=False)
        start = tf.constant(0), done.write(0, tf.zeros([0, width]))  # A batch may have no rows.
        _, done = tf.while_loop(
            lambda index, _: index < blocks, encode, start, parallel_iterations=1
        )
        return tf.reshape(done.concat(), [-1, width])

    def _attention(self, net: tf.Tensor, rows: _Rows, prefix: str) -> tf.Tensor:
        heads, width = self._architecture.num_attention_heads, self._architecture.hidden_size
        query, key, value = (
            rows.by_head(self._dense(net, prefix + part)) for part in ("query", "key", "value")
        )
        scores = tf.matmul(query, key, transpose_b=True) * math.sqrt(heads / width)
        mixed = tf.matmul(tf.nn.softmax(scores + rows.penalties), value)
        return rows.end_to_end(mixed)

    def _dense(self, net: tf.Tensor, name: str) -> tf.Tensor:
        product = tf.matmul(net, self._weights[f"{name}.weight"], transpose_b=True)
        return tf.nn.bias_add(product, self._weights[f"{name}.bias"])

    def _normalised(self, net: tf.Tensor, name: str) -> tf.Tensor:
        centred = net - tf.reduce_mean(net, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), 1, keepdims=True)
        scaled = centred * tf.math.rsqrt(variance + self._architecture.layer_norm_eps)
        return tf.nn.bias_add(
            scaled * self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        )


class _Rows:
    """Moves vectors between lying end to end and being padded, as [rows, heads, longest, size].

    Each way is one gather, and the other's gradient. Padding repeats the first vector, which is
    harmless: attention gives it no weight, and so no gradient.
    """

    def __init__(self, ids: tf.RaggedTensor, architecture: Architecture, training: bool) -> None:
        heads, self._width = architecture.num_attention_heads, architecture.hidden_size
        self._size, self._training = self._width // heads, training
        owners, head = ids.value_rowids(), tf.range(heads, dtype=ids.row_splits.dtype)
        self.positions = tf.range(ids.row_splits[-1]) - tf.gather(ids.row_splits, owners)
        longest = tf.maximum(tf.reduce_max(ids.row_lengths()), 1)
        is_real = tf.sequence_mask(ids.row_lengths(), longest)
        pieces = tf.where(is_real, ids.row_starts()[:, None] + tf.range(longest), 0)
        self._sources = pieces[:, None] * heads + head[:, None]
        self._places = (owners[:, None] * heads + head) * longest + self.positions[:, None]
        self._real = tf.cast(is_real, tf.float32)[:, None, :, None]
        self.penalties = tf.where(is_real, 0.0, MASKED)[:, None, None]

    def by_head(self, net: tf.Tensor) -> tf.Tensor:
        return self._moved(net, self._padded, self._unpadded)

    def end_to_end(self, padded: tf.Tensor) -> tf.Tensor:
        return self._moved(padded, self._unpadded, lambda d: self._padded(d) * self._real)

    def _padded(self, net: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(net, [-1, self._size]), self._sources)

    def _unpadded(self, padded: tf.Tensor) -> tf.Tensor:
        net = tf.gather(tf.reshape(padded, [-1, self._size]), self._places)
        return tf.reshape(net, [-1, self._width])

    def _moved(self, values: tf.Tensor, move: _Move, gradient: _Move) -> tf.Tensor:
        if not self._training:  # An export cannot hold a gradient of ours.
            return move(values)
        return tf.custom_gradient(lambda values: (move(values), gradient))(values)

"""What `tf.contrib.layers` had and tf-slim did not keep."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from estkit.errors import UsageError

v1 = tf.compat.v1


def embed_sequence(
    ids: tf.Tensor,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Callable[..., tf.Tensor] | None = None,
    regularizer: Callable[[tf.Tensor], tf.Tensor] | None = None,
    trainable: bool = True,
    scope: str | tf.compat.v1.VariableScope | None = None,
    reuse: bool | None = None,
) -> tf.Tensor:
    """The rows of `<scope>/embeddings` for the ids. `unique` does not change the result."""
    if not (reuse or (vocab_size and embed_dim)):
        raise UsageError("embed_sequence needs vocab_size and embed_dim, unless reuse is set.")
    with v1.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = v1.get_variable(
            "embeddings",
            [vocab_size, embed_dim] if vocab_size and embed_dim else None,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
            collections=[v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.MODEL_VARIABLES],
        )
        return v1.nn.embedding_lookup(table, ids)

"""The error for a value in a request."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from estkit.data import Column
from estkit.runtime.checks import checked


def refusing(
    block: tf.Tensor,
    is_bad: tf.Tensor,
    columns: Sequence[Column],
    problem: str,
    shown: tf.Tensor | None = None,
) -> tf.Tensor:
    """`block`, [columns, batch, ...], which fails with the first bad value's column and row."""
    first = tf.where(is_bad)[:1]
    name = tf.gather([column.name for column in columns], first[:, 0])
    value = tf.gather_nd(block if shown is None else shown, first)
    message = "Column", name, "in row", first[:, 1], "of the request:", value, problem
    return checked(block, tf.equal(tf.size(first), 0), *message)

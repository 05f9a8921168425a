"""A kind of column from outside the package, in one class."""

import numpy as np
import pyarrow.compute as pc
import tensorflow as tf

from estkit import columns, data

ARROWS = list("↑↗→↘↓↙←↖")
ANGLES = np.arange(8) * np.pi / 4


@columns.KINDS.add
class Compass(columns.ColumnKind):
    name = "compass"
    encoder = "numbers"
    parts = 2
    examples = ARROWS

    @classmethod
    def recognizes(cls, text):
        return np.isin(text.to_pylist(), ARROWS)

    def read(self, values, choose):
        text = data.read_values(data.Column("", "text"), values.to_pylist())
        if unknown := set(text.drop_null().to_pylist()).difference(ARROWS):
            value = min(unknown)
            raise data.BadCell(pc.index(text, value).as_py(), f"{value!r} is no arrow.")
        return text

    def encoder_input(self, values):
        is_each = tf.cast(tf.equal(values[:, None], ARROWS), tf.float64)
        return tf.matmul(is_each, np.stack([np.sin(ANGLES), np.cos(ANGLES)], 1))

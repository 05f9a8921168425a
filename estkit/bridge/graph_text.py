"""Lets TensorFlow 2.20 write `graph.pbtxt`, as every training run does, under protobuf 7.

That release passes `float_format`, which protobuf 7 removed, yet sets no upper bound on protobuf.
Without the argument, floats are printed in the shortest form that reads back exactly.
"""

from __future__ import annotations

from types import SimpleNamespace

from tensorflow.python.framework import graph_io


def repair() -> None:
    """Drops the argument, for `graph_io` alone."""
    to_string = graph_io.text_format.MessageToString
    graph_io.text_format = SimpleNamespace(
        MessageToString=lambda message, float_format: to_string(message)
    )

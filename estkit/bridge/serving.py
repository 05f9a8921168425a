"""Loads a SavedModel quietly, and calls it without `Session.run`'s work on every call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from estkit.bridge import deprecations


def load(session: tf.compat.v1.Session, export_dir: str) -> Any:
    """Restores the serving graph into `session` and returns its MetaGraphDef."""
    with deprecations.silenced():
        return tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], export_dir)


def direct_call(
    session: tf.compat.v1.Session, feeds: Sequence[str], fetches: Sequence[str]
) -> Callable[..., list[Any]]:
    """A function from arrays of exactly the feeds' types to the fetched arrays.

    The graph is optimised once, here. Ops run on the caller's thread, which for a small model
    takes less time than waking another; large ops still use every core.
    """
    options = config_pb2.CallableOptions(feed=feeds, fetch=fetches)
    options.run_options.inter_op_thread_pool = -1
    return session._make_callable_from_options(options)

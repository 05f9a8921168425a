"""The private parts of a Session that running prepared fetches needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

# Runs the fetches, and gives each tensor's value by its name.
PreparedCall = Callable[[], Mapping[str, object]]


def allows_prepared_calls(session: tf.compat.v1.Session) -> bool:
    """False if `session.run` would do more: refuse, collect a cost model, or be a wrapper's."""
    return (
        type(session) is tf.compat.v1.Session
        and not session._closed
        and not session._config.graph_options.build_cost_model
    )


def prepare(
    session: tf.compat.v1.Session, fetches: Sequence[tf.Tensor | tf.Operation], pool: int = 0
) -> PreparedCall:
    """A call that has the results and the errors of `session.run`, on one of its thread pools."""
    # `_do_call` adds the failing op to an error, and the place where it was made.
    return functools.partial(session._do_call, _bare_call(session, fetches, pool))


def _bare_call(
    session: tf.compat.v1.Session, fetches: Sequence[tf.Tensor | tf.Operation], pool: int
) -> PreparedCall:
    # This refuses what `run` would. A server keeps a callable's state, so there it is also used.
    portable = session.make_callable({fetch.name: fetch for fetch in fetches})
    if session.sess_str:
        return portable
    targets = sorted({fetch.name for fetch in fetches if isinstance(fetch, tf.Operation)})
    names = sorted({fetch.name for fetch in fetches}.difference(targets))
    options = config_pb2.CallableOptions(fetch=names, target=targets)
    options.run_options.inter_op_thread_pool = pool
    call = session._make_callable_from_options(options)
    return lambda: dict(zip(names, call(), strict=True))

"""Saves a training session from working out the same fetches again at every step.

`Session.run` validates, deduplicates and looks up its fetches on each call. With Estimator's own
hooks, that takes over half as long as a small model's step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, final

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

v1 = tf.compat.v1

_Run = Callable[[], Mapping[str, Any]]  # Gives each fetched tensor's value, by its name.


def install(session: Any) -> None:
    """Speeds up `session.run` for calls without feeds or options. Results and errors stay."""
    # A cost model comes back in the run metadata, which a prepared run does not collect.
    if type(session) is v1.Session and not session._config.graph_options.build_cost_model:
        vars(session).setdefault("run", _PreparedRuns(session))


@final
class PreparedRunsHook(tf.compat.v1.train.SessionRunHook):
    def after_create_session(self, session: Any, coord: tf.train.Coordinator) -> None:
        install(session)


@final
class _PreparedRuns:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._runs: dict[frozenset[int], _Run] = {}

    def __call__(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        session = self._session
        is_plain = not (feed_dict or (options and options.ByteSize()) or session._closed)
        if is_plain and (run := self._find(list(_leaves(fetches)))):
            # `_do_call` adds the failing op to an error, and the place where it was made.
            return _filled(fetches, session._do_call(run))
        return v1.Session.run(session, fetches, feed_dict, options, run_metadata)

    def _find(self, leaves: list[Any]) -> _Run | None:
        key = frozenset(map(id, leaves))  # Only ops and tensors are kept, and the graph holds them.
        if key not in self._runs and leaves and all(map(_is_simple, leaves)):
            self._runs[key] = _prepare(self._session, leaves)
        return self._runs.get(key)


def _prepare(session: Any, leaves: list[Any]) -> _Run:
    # This refuses what `run` would. A server keeps a callable's state, so there it is also used.
    portable = session.make_callable({leaf.name: leaf for leaf in leaves})
    if session.sess_str:
        return portable
    targets = sorted({leaf.name for leaf in leaves if isinstance(leaf, tf.Operation)})
    names = sorted({leaf.name for leaf in leaves}.difference(targets))
    call = session._make_callable_from_options(
        config_pb2.CallableOptions(fetch=names, target=targets)
    )
    return lambda: dict(zip(names, call(), strict=True))


def _is_simple(leaf: Any) -> bool:
    if tf.is_symbolic_tensor(leaf):
        return not leaf.op.type.startswith("GetSessionHandle")
    return isinstance(leaf, tf.Operation)


def _leaves(fetches: Any) -> Iterator[Any]:
    kind = type(fetches)
    if kind is dict or kind is list or kind is tuple:
        for part in fetches.values() if kind is dict else fetches:
            yield from _leaves(part)
    else:
        yield fetches


def _filled(fetches: Any, values: Mapping[str, Any]) -> Any:
    """`tf.nest.map_structure`, which would sort the keys; a hook's key is the hook itself."""
    kind = type(fetches)
    if kind is dict:
        return {key: _filled(part, values) for key, part in fetches.items()}
    if kind is list or kind is tuple:
        return kind(_filled(part, values) for part in fetches)
    return values.get(fetches.name)

"""Saves a training session from working out the same fetches again at every step.

`Session.run` validates, deduplicates and looks up its fetches on each call. With Estimator's own
hooks, that takes over half as long as a small model's step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from estkit.bridge import sessions
from estkit.runtime import single_thread


class PreparedRuns:
    """Runs a session, and keeps a prepared call for each set of fetches."""

    def __init__(self, session: tf.compat.v1.Session, has_single_thread: bool = False) -> None:
        self._session, self._has_pool = session, has_single_thread
        self._calls: dict[frozenset[int], sessions.PreparedCall] = {}

    def run(
        self,
        fetches: object,
        feed_dict: Mapping[object, object] | None = None,
        options: tf.compat.v1.RunOptions | None = None,
        run_metadata: tf.compat.v1.RunMetadata | None = None,
    ) -> Any:
        """As `session.run`, with its results and errors. Quicker without feeds or options."""
        is_plain = not (feed_dict or (options and options.ByteSize()))
        if is_plain and (call := self._find(list(_leaves(fetches)))):
            return _filled(fetches, call())
        return self._session.run(fetches, feed_dict, options, run_metadata)

    def repeated(self, fetches: list[Any]) -> Callable[[], list[Any]]:
        """`run` for one list of fetches, which it does not look up again."""
        if all(map(_is_simple, fetches)) and (call := self._find(fetches)):
            names = [fetch.name for fetch in fetches]
            return lambda: list(map(call().get, names))
        return functools.partial(self.run, fetches)

    def _find(self, leaves: list[object]) -> sessions.PreparedCall | None:
        if not sessions.allows_prepared_calls(self._session):
            return None
        key = frozenset(map(id, leaves))  # Only ops and tensors are kept, and the graph holds them.
        if key not in self._calls and leaves and all(map(_is_simple, leaves)):
            call = sessions.prepare(self._session, leaves)
            single = functools.partial(sessions.prepare, self._session, leaves, single_thread.POOL)
            self._calls[key] = single_thread.fastest_of(call, single) if self._has_pool else call
        return self._calls.get(key)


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
    """Puts values in the fetches' structure. `tf.nest` would fail to sort keys that are hooks."""
    kind = type(fetches)
    if kind is dict:
        return {key: _filled(part, values) for key, part in fetches.items()}
    if kind is list or kind is tuple:
        return kind(_filled(part, values) for part in fetches)
    return values.get(fetches.name)

"""The speed-ups of a training run, which begin with its first step and end with its session."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, TypeVar

import tensorflow as tf

from estkit.bridge import sessions
from estkit.runtime import allocator
from estkit.runtime.prepared_runs import PreparedRuns

_T = TypeVar("_T")


class SpeedHook(tf.compat.v1.train.SessionRunHook):
    """Runs each step as a prepared call, under raised malloc limits. Other hooks see no change."""

    def after_create_session(
        self, session: tf.compat.v1.Session, coord: tf.train.Coordinator
    ) -> None:
        """Only stores the session: if a later hook failed, nothing would undo a change."""
        self._session, self._coordinator = session, coord
        self._prepared = PreparedRuns(session)
        self._started = False

    def before_run(self, run_context: tf.compat.v1.train.SessionRunContext) -> None:
        """Replaces the session's next `run` with a prepared call, which a hook cannot return."""
        if not self._started:
            self._started = True
            limits = allocator.keeping_freed_memory()
            self._raise_threshold = _hold_until_stopped(limits, self._coordinator)
        self._raise_threshold()
        if sessions.allows_prepared_calls(self._session):
            vars(self._session).setdefault("run", self._run_once)

    def _run_once(self, *args: Any, **kwargs: Any) -> object:
        vars(self._session).pop("run", None)
        return self._prepared.run(*args, **kwargs)


def _hold_until_stopped(
    block: contextlib.AbstractContextManager[_T], coordinator: tf.train.Coordinator
) -> _T:
    """Keeps `block` open until the coordinator stops, as a hook's `end` is skipped on errors."""
    held = contextlib.ExitStack()
    value = held.enter_context(block)

    def release() -> None:
        with held:
            coordinator.wait_for_stop()

    thread = threading.Thread(target=release, name="estkit-run", daemon=True)
    coordinator.register_thread(thread)
    thread.start()
    return value

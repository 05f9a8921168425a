"""Scores many checkpoints with one graph and one session."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from estkit.base import InputFn
from estkit.bridge import deprecations, estimator_parts
from estkit.errors import UsageError
from estkit.formats.files import PathLike
from estkit.runtime.failures import reporting_failed_checks
from estkit.training.scoreboard import Metrics

v1 = tf.compat.v1


class _KeptSession(tf.compat.v1.Session):
    """Outlives the MonitoredSessions that borrow it, and so keeps its optimised graphs."""

    def close(self) -> None:
        pass

    def release(self) -> None:
        super().close()


class _Restorer(tf.compat.v1.train.SessionCreator):
    def __init__(self, restore: Callable[[], tf.compat.v1.Session]) -> None:
        self._restore = restore

    def create_session(self) -> tf.compat.v1.Session:
        return self._restore()


class Evaluator:
    """`estimator.evaluate` over all of `input_fn`, for any number of checkpoints.

    It runs in this process, without a strategy, and writes no file.
    """

    @deprecations.silenced()
    def __init__(self, estimator: tf.estimator.Estimator, input_fn: InputFn) -> None:
        self._config = estimator.config.session_config
        self._session: _KeptSession | None = None
        self._graph = tf.Graph()
        with self._graph.as_default():
            self._parts = estimator_parts.build_evaluation(estimator, input_fn)
            # Queues and one-shot iterators start again only in a new session.
            self._rewinds = not self._graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS) and all(
                op.type != "OneShotIterator" for op in self._graph.get_operations()
            )

    @property
    def metric_names(self) -> list[str]:
        """The metrics that are single numbers."""
        return [
            name
            for name, value in self._parts.metrics.items()
            if not tf.nest.is_nested(value) and value.dtype != tf.string and not value.shape.rank
        ]

    @deprecations.silenced()
    def evaluate(self, checkpoint_path: PathLike) -> Metrics:
        """The metrics as Python numbers, or lists of them. Serialized summaries are left out."""
        totals = v1.train.FinalOpsHook(self._parts.metrics)
        creator = _Restorer(functools.partial(self._restore, os.fspath(checkpoint_path)))
        batches = 0
        with (
            reporting_failed_checks(),
            self._graph.as_default(),
            v1.train.MonitoredSession(creator, [*self._parts.hooks, totals]) as session,
        ):
            while not session.should_stop():
                session.run(self._parts.update_op)
                batches += 1
        if not self._rewinds:
            self.close()
        if not batches:
            raise UsageError("An evaluation input has no examples.")
        values = {name: np.asarray(value) for name, value in totals.final_ops_values.items()}
        return {
            name: value.tolist() for name, value in values.items() if value.dtype.kind in "biuf"
        }

    def close(self) -> None:
        """Frees the session. A later `evaluate` opens another."""
        if self._session is not None:
            self._session.release()
            self._session = None

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _restore(self, checkpoint_path: str) -> tf.compat.v1.Session:
        scaffold = self._parts.scaffold
        if self._session is None:
            scaffold.finalize()
            self._session = _KeptSession(graph=self._graph, config=self._config)
        scaffold.saver.restore(self._session, checkpoint_path)
        self._session.run(scaffold.local_init_op, scaffold.local_init_feed_dict)
        return self._session

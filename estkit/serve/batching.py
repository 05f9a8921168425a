"""Runs the requests that are waiting as one batch, on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

from estkit.errors import UsageError
from estkit.serve import answers, codec
from estkit.serve.calls import Call
from estkit.serve.settings import Settings

Outcome = bytes | Exception


class _Waiting(NamedTuple):
    call: Call
    future: asyncio.Future[bytes]


class Batcher:
    """A batch is whatever arrived while the last one ran, so a lone request never waits for more.

    A batch of several calls keeps to `batch_rows`, and to `max_values` once its rows are padded.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._queue: list[_Waiting] = []
        self._changed = threading.Condition(threading.Lock())
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="estkit-batches", daemon=True)
        self._thread.start()

    def submit(self, call: Call) -> asyncio.Future[bytes]:
        """Its answer. Cancelling that withdraws the call, unless it has begun."""
        future = asyncio.get_running_loop().create_future()
        with self._changed:
            self._queue.append(_Waiting(call, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Returns once all that was submitted has run."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while batch := self._next():
            calls, futures = zip(*batch, strict=True)
            outcomes = _outcomes(calls)
            with contextlib.suppress(RuntimeError):  # The loop has closed, and no one waits.
                futures[0].get_loop().call_soon_threadsafe(_deliver, futures, outcomes)

    def _next(self) -> list[_Waiting]:
        """Waits for a batch. There is none once the batcher is closed and its queue is empty."""
        with self._changed:
            while not (batch := self._take()) and not self._is_closed:
                self._changed.wait()
            return batch

    def _take(self) -> list[_Waiting]:
        """The oldest call, and all that may go with it."""
        batch: list[_Waiting] = []
        left = []
        count = width = 0
        for entry in self._queue:
            call, future = entry
            if future.cancelled():
                continue
            new_count, new_width = count + len(call.rows), max(width, call.width)
            if batch and (
                new_count > self._settings.batch_rows
                or new_count * new_width > self._settings.max_values
                or call.group != batch[0].call.group
                or future.get_loop() is not batch[0].future.get_loop()
            ):
                left.append(entry)
            else:
                batch.append(entry)
                count, width = new_count, new_width
        self._queue = left
        return batch


def _outcomes(calls: Sequence[Call]) -> Sequence[Outcome]:
    """A batch that fails is halved until the fault lies with one call, run alone."""
    try:
        return _answers(calls)
    except Exception as error:
        if len(calls) == 1:
            return [error]
    half = len(calls) // 2
    return [*_outcomes(calls[:half]), *_outcomes(calls[half:])]


def _answers(calls: Sequence[Call]) -> list[bytes]:
    """Runs calls of one group together."""
    first = calls[0]
    endpoint, rows = first.endpoint, [row for call in calls for row in call.rows]
    if first.feed is None:
        return [codec.encode(answers.of_rows(endpoint.predictor.predict(rows)))]
    outputs = endpoint.predictor.run(first.feed(rows))
    if len(calls) == 1:
        return [codec.encode(first.answer(endpoint, outputs))]
    if any(array.shape[:1] != (len(rows),) for array in outputs.values()):
        raise UsageError("The outputs cannot be shared out by row.")
    bodies, start = [], 0
    for call in calls:
        own = slice(start, start := start + len(call.rows))
        share = {key: array[own] for key, array in outputs.items()}
        bodies.append(codec.encode(call.answer(endpoint, share)))
    return bodies


def _deliver(futures: Sequence[asyncio.Future[bytes]], outcomes: Sequence[Outcome]) -> None:
    for future, outcome in zip(futures, outcomes, strict=True):
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

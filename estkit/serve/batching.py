"""Runs the requests that are waiting as one batch, on a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable, Hashable, Sequence, Sized
from typing import Generic, NamedTuple, Protocol, TypeVar, final


class Work(Protocol):
    @property
    def group(self) -> Hashable:
        """Only work of equal groups may share a batch."""

    @property
    def rows(self) -> Sized: ...

    @property
    def width(self) -> int:
        """The number of values in each of its rows, once they are padded."""


W = TypeVar("W", bound=Work)
Outcome = bytes | Exception


class _Waiting(NamedTuple):
    loop: asyncio.AbstractEventLoop
    future: asyncio.Future[bytes]


@final
class Batcher(Generic[W]):
    """A batch is whatever arrived while the last one ran, so a lone request never waits for more.

    Args:
        run: From a batch to an answer for each of its members.
        max_count: The most rows in a batch of several members.
        max_size: The most values in one, were all its rows as wide as the widest.
    """

    def __init__(
        self, run: Callable[[Sequence[W]], list[bytes]], max_count: int, max_size: int
    ) -> None:
        self._run, self._max_count, self._max_size = run, max_count, max_size
        self._queue: list[tuple[W, _Waiting]] = []
        self._changed = threading.Condition(threading.Lock())
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="estkit-batches", daemon=True)
        self._thread.start()

    def submit(self, work: W) -> asyncio.Future[bytes]:
        """Its answer. Cancelling that withdraws the work, unless it has begun."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        with self._changed:
            self._queue.append((work, _Waiting(loop, future)))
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
            works, waiting = zip(*batch, strict=True)
            outcomes = self._outcomes(works)
            with contextlib.suppress(RuntimeError):  # The loop has closed, and no one waits.
                waiting[0].loop.call_soon_threadsafe(_deliver, waiting, outcomes)

    def _next(self) -> list[tuple[W, _Waiting]]:
        """Waits for a batch. There is none once the batcher is closed and its queue is empty."""
        with self._changed:
            while not (batch := self._take()) and not self._is_closed:
                self._changed.wait()
            return batch

    def _take(self) -> list[tuple[W, _Waiting]]:
        """The oldest work, and all that may go with it."""
        batch: list[tuple[W, _Waiting]] = []
        left = []
        count = width = 0
        for entry in self._queue:
            work, waiting = entry
            if waiting.future.cancelled():
                continue
            new_count, new_width = count + len(work.rows), max(width, work.width)
            if batch and (
                new_count > self._max_count
                or new_count * new_width > self._max_size
                or work.group != batch[0][0].group
                or waiting.loop is not batch[0][1].loop
            ):
                left.append(entry)
            else:
                batch.append(entry)
                count, width = new_count, new_width
        self._queue = left
        return batch

    def _outcomes(self, works: Sequence[W]) -> Sequence[Outcome]:
        """A batch that fails is halved until the fault lies with one member, run alone."""
        try:
            return self._run(works)
        except Exception as error:
            if len(works) == 1:
                return [error]
        half = len(works) // 2
        return [*self._outcomes(works[:half]), *self._outcomes(works[half:])]


def _deliver(waiting: Sequence[_Waiting], outcomes: Sequence[Outcome]) -> None:
    for (_, future), outcome in zip(waiting, outcomes, strict=True):
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)

"""Warnings about data, which is read many times and should be remarked on once."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from estkit.errors import printable

Item = TypeVar("Item")

_given: contextvars.ContextVar[dict[str, str]] = contextvars.ContextVar("given")


@contextlib.contextmanager
def once() -> Iterator[None]:
    """Within this block, or a function that it decorates, no warning is given twice.

    An inner block shares the record of the outer one, and each thread has its own. A generator
    must not yield inside the block, which would then cover its caller: see `once_over`.
    """
    token = _given.set(_given.get({}))
    try:
        yield
    finally:
        _given.reset(token)


def once_over(items: Iterator[Item]) -> Iterator[Item]:
    """As `once`, for the life of a generator, whichever thread advances it."""
    context = contextvars.copy_context()
    context.run(_given.set, _given.get({}))

    def advance() -> Iterator[Item]:
        with contextlib.suppress(StopIteration):
            while True:
                yield context.run(next, items)

    return advance()


def warn_once(message: str, cells: Iterable[str] = ()) -> None:
    """Logs a warning to the `estkit` logger, unless the enclosing `once` has seen it.

    `cells` are the inputs that it may quote. `so_far` leaves them out, since a run stores that.
    """
    given = _given.get({})
    if message not in given:
        given[message] = functools.reduce(
            lambda text, cell: text.replace(cell, "…"), cells, message
        )
        logging.getLogger("estkit").warning("%s", printable(message))


def so_far() -> list[str]:
    """The warnings of the enclosing `once`, in order."""
    return list(_given.get({}).values())

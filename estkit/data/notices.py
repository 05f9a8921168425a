"""Warnings about data, which is read many times and should be remarked on once."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TypeVar

from estkit.errors import GIVEN_WARNINGS, warn_once

__all__ = ["once", "once_over", "so_far", "warn_once"]

Item = TypeVar("Item")


@contextlib.contextmanager
def once() -> Iterator[None]:
    """Within this block, or a function that it decorates, no warning is given twice.

    An inner block shares the record of the outer one, and each thread has its own. A generator
    must not yield inside the block, which would then cover its caller: see `once_over`.
    """
    token = GIVEN_WARNINGS.set(GIVEN_WARNINGS.get({}))
    try:
        yield
    finally:
        GIVEN_WARNINGS.reset(token)


def once_over(items: Iterator[Item]) -> Iterator[Item]:
    """As `once`, for the life of a generator, whichever thread advances it."""
    context = contextvars.copy_context()
    context.run(GIVEN_WARNINGS.set, GIVEN_WARNINGS.get({}))

    def advance() -> Iterator[Item]:
        with contextlib.suppress(StopIteration):
            while True:
                yield context.run(next, items)

    return advance()


def so_far() -> list[str]:
    """The warnings of the enclosing `once`, in order."""
    return list(GIVEN_WARNINGS.get({}).values())

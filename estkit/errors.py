"""What a user is told: the error for a mistake, warnings, and the wording that they share."""

from __future__ import annotations

import contextlib
import contextvars
import difflib
import functools
import logging
import re
from collections.abc import Iterable, Iterator

# Control codes, and the marks that turn the direction of text.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_MOST_CHOICES = 30
# The warnings that `estkit.data.notices.once` has seen, each with the form to store.
GIVEN_WARNINGS: contextvars.ContextVar[dict[str, str]] = contextvars.ContextVar("given")


class UsageError(ValueError):
    """A mistake in a user's file, flag or directory. The launcher prints it and exits with 2."""

    # Under a strategy, AutoGraph would otherwise turn it into a StagingError.
    ag_pass_through = True


class MissingExtraError(UsageError, ImportError):
    """A package of one of estkit's extras is not installed."""


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of the packages that an extra installs."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"This needs estkit's `{extra}` extra ({error}). In its clone, run: "
            f"pip install '.[{extra}]'"
        ) from error


def warn_once(message: str, cells: Iterable[str] = ()) -> None:
    """Logs a warning to the `estkit` logger, unless the enclosing `notices.once` has seen it.

    `cells` are the inputs that it may quote. A run stores its warnings without them.
    """
    given = GIVEN_WARNINGS.get({})
    if message not in given:
        given[message] = functools.reduce(
            lambda text, cell: text.replace(cell, "…"), cells, message
        )
        logging.getLogger("estkit").warning("%s", printable(message))


def listing(values: Iterable[object], limit: int = 10) -> str:
    """Quotes the first `limit` values and counts the rest."""
    quoted = [repr(value) for value in values]
    shown = ", ".join(quoted[:limit])
    return shown if len(quoted) <= limit else f"{shown} and {len(quoted) - limit} more"


def suggestion(name: object, valid: Iterable[str]) -> str:
    """A sentence with the valid names nearest to `name`, or with all of a few if none is near."""
    names = sorted(valid)
    near = difflib.get_close_matches(str(name), names)
    if not near and len(names) > _MOST_CHOICES:
        near = difflib.get_close_matches(str(name), names, cutoff=0)
    return (
        f"Did you mean {listing(near)}?"
        if near
        else f"Choose from {listing(names, _MOST_CHOICES)}."
    )


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, line breaks apart."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)

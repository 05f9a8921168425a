"""The error for a user's mistake, and the wording that such errors share."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator
from typing import final

# Control codes, and the marks that turn the direction of text.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UsageError(ValueError):
    """A mistake in a user's file, flag or directory. The launcher prints it and exits with 2."""

    # Under a strategy, AutoGraph would otherwise turn it into a StagingError.
    ag_pass_through = True


@final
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


def listing(values: Iterable[object], limit: int = 10) -> str:
    """Quotes the first `limit` values and counts the rest."""
    quoted = [repr(value) for value in values]
    shown = ", ".join(quoted[:limit])
    return shown if len(quoted) <= limit else f"{shown} and {len(quoted) - limit} more"


def suggestion(name: object, valid: Iterable[str]) -> str:
    """A sentence with the valid names nearest to `name`, or with all of them if none is near."""
    names = sorted(valid)
    near = difflib.get_close_matches(str(name), names)
    return f"Did you mean {listing(near)}?" if near else f"Choose from {listing(names, 30)}."


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, line breaks apart."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)

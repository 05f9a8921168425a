"""What went wrong, from errors that TensorFlow buries in stack traces."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import tensorflow as tf

from estkit.errors import UsageError


def failed_check(error: tf.errors.OpError) -> str | None:
    """The message of the assertion that failed, if one did."""
    failed = re.search(r"assertion failed: \[(.*)\]", error.message)
    return failed[1].replace("] [", " ") if failed else None


@contextlib.contextmanager
def reporting_failed_checks() -> Iterator[None]:
    """Turns an assertion that fails in a model into a `UsageError` with its message."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        if message := failed_check(error):
            raise UsageError(message) from error
        raise


def failure_reason(error: OSError | tf.errors.OpError) -> str:
    """The system's reason why a file could not be written."""
    text = error.strerror or str(error) if isinstance(error, OSError) else error.message
    reasons = re.findall(r"; ([A-Z][^;\n]*)$", text, re.M)  # It follows the file's name.
    return reasons[-1] if reasons else text.strip().partition("\n")[0]

"""What went wrong, from errors that TensorFlow buries in stack traces."""

from __future__ import annotations

import re

import tensorflow as tf


def failed_check(error: tf.errors.OpError) -> str | None:
    """The message of the assertion that failed, if one did."""
    failed = re.search(r"assertion failed: \[(.*)\]", error.message)
    return failed[1].replace("] [", " ") if failed else None


def failure_reason(error: OSError | tf.errors.OpError) -> str:
    """The system's reason why a file could not be written."""
    text = error.strerror or str(error) if isinstance(error, OSError) else error.message
    reasons = re.findall(r"; ([A-Z][^;\n]*)$", text, re.M)  # It follows the file's name.
    return reasons[-1] if reasons else text.strip().partition("\n")[0]

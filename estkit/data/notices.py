"""Warnings about a file, which is read many times and should be remarked on once."""

import functools
import logging


@functools.lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    logging.getLogger("estkit").warning("%s", message)

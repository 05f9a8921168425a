"""Results as JSON, on standard output or in a file."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from estkit.errors import UsageError
from estkit.formats import files


@contextlib.contextmanager
def opened(output: str | None) -> Iterator[TextIO]:
    if output is None:
        yield sys.stdout
        return
    with writing(output) as path, path.open("w", encoding="utf-8") as file:
        yield file


@contextlib.contextmanager
def writing(output: str) -> Iterator[Path]:
    """Where to write, so that `output` changes only if the block finishes."""
    path = Path(output).resolve()
    try:
        # A device or a pipe cannot be replaced by a finished file.
        in_place = os.path.exists(output) and not path.is_file()
        with (
            contextlib.nullcontext(Path(output)) if in_place else files.atomic_path(path) as target
        ):
            yield target
    except OSError as error:
        raise UsageError(f"Cannot write --output {output}: {error.strerror}.") from None


def write(value: object, file: TextIO | None = None, indent: int | None = None) -> None:
    """Strict JSON: a number that is not finite becomes null."""
    try:
        text = json.dumps(value, indent=indent, allow_nan=False, default=str)
    except ValueError:
        text = json.dumps(_finite(value), indent=indent, default=str)
    if file in (None, sys.stdout):
        line(text)
    else:
        print(text, file=file)


def line(text: object) -> None:
    with _reporting_failure():
        print(text)


def flush() -> None:
    with _reporting_failure():
        sys.stdout.flush()


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Or Python would try again, and complain, as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise UsageError(f"Cannot write to standard output: {error.strerror}.") from None


def _finite(item: object) -> object:
    if isinstance(item, dict):
        return {key: _finite(each) for key, each in item.items()}
    if isinstance(item, list):
        return list(map(_finite, item))
    return None if isinstance(item, float) and not math.isfinite(item) else item

"""estkit's own files: written whole or not at all, and stamped with a format version."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from estkit.errors import UsageError

PathLike = str | os.PathLike[str]

UNFINISHED_SUFFIX = ".estkit-unfinished"


@contextlib.contextmanager
def atomic_writer(path: PathLike) -> Iterator[TextIO]:
    """Opens a UTF-8 file that takes the place of `path` only if the block finishes."""
    target = Path(path)
    unfinished = target.with_name(f"{target.name}.{os.getpid()}{UNFINISHED_SUFFIX}")
    try:
        with unfinished.open("w", encoding="utf-8") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def write_json(path: PathLike, content: Mapping[str, Any], format_version: int) -> None:
    with atomic_writer(path) as file:
        json.dump({**content, "format_version": format_version}, file, indent=1, ensure_ascii=False)
        file.write("\n")


def read_json(path: PathLike, format_version: int) -> dict[str, Any]:
    """Reads what `write_json` wrote, less the version, which must be one this release knows."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Correct or restore it.") from None
    found = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise UsageError(f'{path} is not an estkit file: it has no "format_version" number.')
    if found > format_version:
        raise UsageError(
            f"{path} has format version {found}, and this estkit reads up to {format_version}. "
            "Upgrade estkit."
        )
    return content

"""estkit's own files: written whole or not at all, and stamped with a format version."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, TypeVar

import msgspec

from estkit.errors import UsageError, suggestion

PathLike = str | os.PathLike[str]
Json = dict[str, Any]
Record = TypeVar("Record")

UNFINISHED_SUFFIX = ".estkit-unfinished"


def local_path(path: PathLike, what: str) -> Path:
    """Refuses a URL, which `Path` would take for a folder named "file:" or the like."""
    if "://" in os.fspath(path):
        raise UsageError(f"{what} {path} is a URL. Use a local path or a mounted file system.")
    return Path(path)


@contextlib.contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """The path for a file that takes the place of `path` only if the block finishes."""
    target = Path(path)
    unfinished = target.with_name(f"{target.name}.{os.getpid()}{UNFINISHED_SUFFIX}")
    try:
        yield unfinished
        with unfinished.open("ab") as file:
            os.fsync(file.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_writer(path: PathLike) -> Iterator[TextIO]:
    """As `atomic_path`, opened for UTF-8 text."""
    with atomic_path(path) as unfinished, unfinished.open("w", encoding="utf-8") as file:
        yield file


@contextlib.contextmanager
def removed_if_left_empty(directory: Path) -> Iterator[None]:
    """Takes away the folders of this path that a failing block has made and put nothing in."""
    new = [path for path in (directory, *directory.parents) if not os.path.lexists(path)]
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            for path in new:
                path.rmdir()
        raise


@contextlib.contextmanager
def needing_room() -> Iterator[None]:
    """Around writes of rows to a temporary file."""
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot keep the rows in {tempfile.gettempdir()}: {error}. "
            "Set TMPDIR to a folder with more room."
        ) from None


def finite(value: Any) -> Any:
    """With None in place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_json(record: object, format_version: int) -> Json:
    """A dataclass or a dict as the plain values of its file."""
    return {"format_version": format_version, **_plain(record)}


def write_json(path: PathLike, record: object, format_version: int) -> None:
    # The json module writes the text, because a score may be NaN and msgspec would lose that.
    with atomic_writer(path) as file:
        json.dump(to_json(record, format_version), file, indent=1, ensure_ascii=False)
        file.write("\n")


def read_json(
    path: PathLike,
    record_type: type[Record],
    format_version: int,
    migrations: Mapping[int, Callable[[Json], Json]] | None = None,
) -> Record:
    """Reads and checks what `write_json` wrote, in this release or an earlier one.

    `migrations[n]` turns the content of version n into that of version n + 1.
    """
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
    try:
        for version, migrate in sorted((migrations or {}).items()):
            content = migrate(content) if version >= found else content
        record = msgspec.convert(content, record_type)
        _refuse_unknown_keys(content, _plain(record), "$")
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None
    return record


def _plain(record: Any) -> Any:
    # msgspec alone would leave out the fields of a loaded dataclass that have their defaults.
    is_dataclass = dataclasses.is_dataclass(type(record))
    return msgspec.to_builtins(dataclasses.asdict(record) if is_dataclass else record)


def _refuse_unknown_keys(given: object, kept: Any, where: str) -> None:
    """msgspec passes over a key that a dataclass lacks, and so over a typo in an edited file."""
    if isinstance(given, dict):
        for key, value in given.items():
            if key not in kept:
                raise UsageError(f"Unknown key {key!r} at `{where}`. {suggestion(key, kept)}")
            _refuse_unknown_keys(value, kept[key], f"{where}.{key}")
    elif isinstance(given, list) and given and isinstance(given[0], dict):
        for index, pair in enumerate(zip(given, kept, strict=True)):
            _refuse_unknown_keys(*pair, f"{where}[{index}]")

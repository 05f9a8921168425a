"""Where a fitted estimator's model lives."""

from __future__ import annotations

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from estkit.formats.files import PathLike
from estkit.predictor import Predictor
from estkit.training.locking import model_directory


class KeptExport:
    """A SavedModel's files in memory, so that copies of an estimator work in any process."""

    def __init__(self, export_dir: Path) -> None:
        paths = (path for path in export_dir.rglob("*") if path.is_file())
        self._files = {path.relative_to(export_dir).as_posix(): path.read_bytes() for path in paths}

    def __getstate__(self) -> dict[str, Any]:
        return {"_files": self._files}

    @functools.cached_property
    def predictor(self) -> Predictor:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in self._files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            return Predictor(scratch)


@contextlib.contextmanager
def new_directory(model_dir: PathLike | None) -> Iterator[Path]:
    """A temporary one, or a new folder inside `model_dir`: each fit starts afresh."""
    if model_dir is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch)
        return
    parent = model_directory(model_dir)
    parent.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(prefix="fit-", dir=parent))
    try:
        yield directory
    finally:
        with contextlib.suppress(OSError):
            directory.rmdir()  # It is empty only after a failure.

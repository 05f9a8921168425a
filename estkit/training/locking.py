"""One trainer to a model directory."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from estkit.errors import UsageError
from estkit.formats.files import PathLike, local_path

LOCK_FILE = ".lock"


def model_directory(model_dir: PathLike) -> Path:
    """Refuses the paths at which a run could not be kept safe."""
    path = local_path(model_dir, "The model directory")
    if set(str(path)) & set("*?["):
        raise UsageError(
            f"The model directory {path} has one of * ? [ in its path. TensorFlow reads those as "
            "wildcards and would not find its checkpoints. Choose another path."
        )
    return path


@contextlib.contextmanager
def lock(model_dir: PathLike) -> Iterator[None]:
    """Creates `model_dir` and keeps other trainers out of it. One process may nest the calls.

    The operating system holds the lock, so it ends with its process, however that dies.
    """
    directory = model_directory(model_dir)
    with contextlib.ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            path = directory.resolve() / LOCK_FILE
            stack.enter_context(
                filelock.FileLock(path, timeout=0, thread_local=False, is_singleton=True)
            )
        except filelock.Timeout:
            raise UsageError(
                f"Another process is training in {directory}. "
                "Wait for it, stop it, or choose another model directory."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot write to the model directory {directory}: {error.strerror}."
            ) from None
        yield

"""A model directory's own copy of its encoder, so that it needs no network after it starts."""

from __future__ import annotations

import functools
from pathlib import Path

import filelock
import tensorflow as tf

from estkit.errors import UsageError
from estkit.formats import files
from estkit.pretrained import FOLDER
from estkit.pretrained.description import Description
from estkit.runtime.failures import failure_reason
from estkit.runtime.tensor_files import write_checkpoint

_DESCRIPTION = "encoder.json"
_WEIGHTS = "weights"
_FORMAT_VERSION = 1


class StoredEncoder:
    """Fetches `source` into the model directory, unless that has it already.

    Attributes:
        checkpoint: The first weights, under `checkpoint_name`.
    """

    def __init__(self, source: files.PathLike, model_dir: files.PathLike) -> None:
        folder = files.local_path(model_dir, "The model directory") / FOLDER
        self.checkpoint, path = str(folder / _WEIGHTS), folder / _DESCRIPTION
        is_trained = any(folder.parent.glob("*.index"))
        if not _holds(path, str(source)):
            if is_trained and path.exists():
                raise UsageError(
                    f"{model_dir} was trained from {_description(path).source}, not {source}. "
                    "Name that encoder, or use a new model directory."
                )
            _fetch(str(source), folder)
        self.description = _description(path)


def checkpoint_name(weight: str) -> str:
    """Of a weight that has this name in a Hugging Face file."""
    return weight.replace(".", "/")


def _holds(path: Path, source: str) -> bool:
    return path.exists() and _description(path).source == source


def _description(path: Path) -> Description:
    return _read(path.resolve(), path.stat().st_mtime_ns, path.stat().st_ino)


@functools.lru_cache(maxsize=1)  # A run builds several graphs.
def _read(path: Path, *version: int) -> Description:
    return files.read_json(path, Description, _FORMAT_VERSION)


def _fetch(source: str, folder: Path) -> None:
    from estkit.pretrained import hub  # It needs an extra, which a stored encoder does not.

    description, weights = hub.read(source)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):  # A cluster's tasks may all be here.
            if not _holds(folder / _DESCRIPTION, source):
                (folder / _DESCRIPTION).unlink(missing_ok=True)
                named = {checkpoint_name(name): value for name, value in weights.items()}
                write_checkpoint(named, folder / _WEIGHTS)
                files.write_json(folder / _DESCRIPTION, description, _FORMAT_VERSION)
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(f"Cannot write to {folder}: {failure_reason(error)}.") from None

"""A model directory's own copy of its encoder, so that it needs no network after it starts."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import final

import filelock
import numpy as np
import tensorflow as tf

from estkit import files
from estkit.errors import UsageError
from estkit.pretrained import FOLDER
from estkit.pretrained.description import Description
from estkit.runtime.failures import failure_reason

_DESCRIPTION = "encoder.json"
_WEIGHTS = "weights"
_FORMAT_VERSION = 1


@final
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
                _write_weights(weights, folder)
                files.write_json(folder / _DESCRIPTION, description, _FORMAT_VERSION)
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(f"Cannot write to {folder}: {failure_reason(error)}.") from None


def _write_weights(weights: Mapping[str, np.ndarray], folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch, tf.Graph().as_default():
        inputs = [tf.compat.v1.placeholder(tf.float32) for _ in weights]
        save = tf.raw_ops.SaveV2(
            prefix=str(Path(scratch, _WEIGHTS)),
            tensor_names=list(map(checkpoint_name, weights)),
            shape_and_slices=[""] * len(weights),
            tensors=inputs,
        )
        with tf.compat.v1.Session() as session:
            session.run(save, dict(zip(inputs, weights.values(), strict=True)))
        for path in Path(scratch).iterdir():
            path.replace(folder / path.name)

"""TensorBoard event files, written with no thread, graph or TensorBoard install."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import final

import tensorflow as tf

from estkit.training.checkpoints import writing_to

v1 = tf.compat.v1


@final
class Curves:
    """One event file in `directory`. It hides what earlier runs wrote after `resumed_step`."""

    def __init__(self, directory: Path, resumed_step: int) -> None:
        self._directory = directory
        # TensorBoard reads a directory's files in the order of their names.
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        with writing_to(directory):
            directory.mkdir(exist_ok=True)
            self._writer = tf.io.TFRecordWriter(str(directory / name))
        self._write(file_version="brain.Event:2")
        self._write(step=resumed_step + 1, session_log=v1.SessionLog(status=v1.SessionLog.START))

    def add(self, step: int, scalars: Mapping[str, float], serialized: bytes = b"") -> None:
        """Writes numbers, beside those of a serialized Summary."""
        summary = v1.Summary.FromString(serialized)
        for tag, value in scalars.items():
            summary.value.add(tag=tag, simple_value=value)
        self._write(step=step, summary=summary)

    def close(self) -> None:
        """Closes the file."""
        with writing_to(self._directory):
            self._writer.close()

    def _write(self, **fields: object) -> None:
        with writing_to(self._directory):
            self._writer.write(v1.Event(wall_time=time.time(), **fields).SerializeToString())
            self._writer.flush()

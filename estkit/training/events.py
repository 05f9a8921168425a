"""TensorBoard event files, written with no thread, graph or TensorBoard install."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from estkit.bridge import deprecations
from estkit.training.checkpoints import writing_to

v1 = tf.compat.v1


class EventWriter:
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


@deprecations.silenced()
def read_scalars(directory: Path, tag: str) -> dict[int, float]:
    """By step. As in TensorBoard, what a resumed run wrote takes the place of what came before."""
    found: dict[int, float] = {}
    for path in sorted(directory.glob("events.out.tfevents.*")):
        with contextlib.suppress(tf.errors.DataLossError):  # A killed run's file ends midway.
            for event in v1.train.summary_iterator(str(path)):
                if event.session_log.status == v1.SessionLog.START:
                    found = {step: value for step, value in found.items() if step < event.step}
                for value in event.summary.value:
                    if value.tag == tag:
                        found[event.step] = value.simple_value
    return found

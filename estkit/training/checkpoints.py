"""Checkpoints as files: finding, checking, linking and deleting them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estkit.errors import UsageError
from estkit.runtime.failures import failure_reason

BASENAME = "model.ckpt"
STATE_FILE = "checkpoint"
BEST_DIR = "best"

_NAME = re.compile(re.escape(BASENAME) + r"-(\d+)")
_FILE = re.compile(_NAME.pattern + r"\.(index|meta|data-\d+-of-\d+)")
_STATE_LINE = re.compile(r'^(model_checkpoint_path|all_model_checkpoint_paths): *"(.+)"', re.M)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One step's checkpoint, whether or not its files exist."""

    directory: Path
    step: int

    @property
    def name(self) -> str:
        """The prefix of its files' names."""
        return f"{BASENAME}-{self.step}"

    @property
    def path(self) -> str:
        """The prefix by which TensorFlow knows the checkpoint."""
        return str(self.directory / self.name)

    @property
    def index(self) -> Path:
        """The file that lists its tensors."""
        return self.directory / f"{self.name}.index"

    def files(self) -> list[Path]:
        """Those of its files that exist."""
        named = self.directory.glob(f"{self.name}.*")
        return sorted(file for file in named if _FILE.fullmatch(file.name))

    def is_intact(self) -> bool:
        """Reads every tensor, which verifies its checksum."""
        try:
            reader = tf.train.load_checkpoint(self.path)
            dtypes = reader.get_variable_to_dtype_map()
            for name, dtype in dtypes.items():
                if dtype != tf.variant:
                    reader.get_tensor(name)
        except (tf.errors.OpError, ValueError, IndexError):
            return False
        return bool(dtypes)

    def link_into(self, directory: Path) -> Checkpoint:
        """Gives the files a second name that rotation leaves alone; copies where links fail."""
        twin = Checkpoint(directory, self.step)
        directory.mkdir(exist_ok=True)
        twin.delete()
        # Rotation deletes the index first. Taking it last proves that nothing was missed.
        for file in [*self.directory.glob(f"{self.name}.data-*"), self.index]:
            try:
                os.link(file, directory / file.name)
            except OSError:
                shutil.copyfile(file, directory / file.name)
        return twin

    def delete(self) -> None:
        """Deletes its files."""
        for file in self.files():
            file.unlink(missing_ok=True)


def on_disk(directory: Path) -> list[Checkpoint]:
    """Every checkpoint with at least one file in `directory`, oldest first."""
    matches = (_FILE.fullmatch(file.name) for file in directory.glob(f"{BASENAME}-*"))
    steps = {int(match[1]) for match in matches if match}
    return [Checkpoint(directory, step) for step in sorted(steps)]


def committed(directory: Path) -> list[Checkpoint]:
    """The finished saves according to the state file, up to the one that it makes current.

    Only the names count, so a directory that was moved or copied refers to its own files.
    """
    state = directory / STATE_FILE
    text = state.read_text(encoding="utf-8", errors="replace") if state.is_file() else ""
    lines = [(key, Path(path).name) for key, path in _STATE_LINE.findall(text)]
    steps = {name: int(match[1]) for _, name in lines if (match := _NAME.fullmatch(name))}
    current = dict(lines).get("model_checkpoint_path")
    if current is None:
        return []
    if current not in steps:
        raise UsageError(
            f"{state} names the checkpoint {current!r}, and a run resumes only from "
            f"{BASENAME}-<step>. Use it as warm_start_from, with a new model directory."
        )
    return [Checkpoint(directory, s) for s in sorted(set(steps.values())) if s <= steps[current]]


def current_step(directory: Path) -> int:
    """The step that a run in `directory` resumes from."""
    return max((checkpoint.step for checkpoint in committed(directory)), default=0)


@contextlib.contextmanager
def writing_to(directory: Path) -> Iterator[None]:
    """Turns a failed write, as on a full disk, into a short message."""
    try:
        yield
    except (tf.errors.AbortedError, tf.errors.UnavailableError):
        raise  # A parameter server went away. The session recovers from that.
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(
            f"Cannot write to {directory}: {failure_reason(error)}. "
            "Put that right and run again: training resumes from the last good checkpoint."
        ) from error

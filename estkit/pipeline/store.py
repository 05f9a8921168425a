"""The launcher's own files in a model directory."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, final

from estkit import files, training
from estkit.data import Schema
from estkit.errors import UsageError, listing
from estkit.pipeline.encoding import Encoding

FORMAT_VERSION = 1
SCHEMA_FILE = "schema.json"
ENCODING_FILE = "encoding.json"
RUN_FILE = "run.json"
BEST_EXPORTS = Path("export", "best")


@final
@dataclasses.dataclass(frozen=True)
class Setup:
    """All that a run decided before its first step. `settings` go by their flags' names."""

    schema: Schema
    encoding: Encoding
    settings: dict[str, Any]

    def save(self, directory: Path) -> None:
        try:
            self.schema.save(directory / SCHEMA_FILE)
            self.encoding.save(directory / ENCODING_FILE)
            # Last, so that the other two are there whenever this one is.
            files.write_json(directory / RUN_FILE, {"settings": self.settings}, FORMAT_VERSION)
        except OSError as error:
            raise UsageError(f"Cannot write to {directory}: {error.strerror}.") from None

    @classmethod
    def load(cls, directory: Path) -> Setup:
        if not holds_run(directory):
            raise UsageError(
                f"{directory} holds no model from `estkit train`: it has no {RUN_FILE}. "
                "Check --model_dir."
            )
        return cls(
            Schema.load(directory / SCHEMA_FILE),
            Encoding.load(directory / ENCODING_FILE),
            files.read_json(directory / RUN_FILE, dict, FORMAT_VERSION)["settings"],
        )


def holds_run(directory: Path) -> bool:
    return (directory / RUN_FILE).exists()


@contextlib.contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Locks the directory. If it was made for a run that fails before it starts, it is removed."""
    made = [path for path in (directory, *directory.parents) if not path.exists()]
    with training.lock(directory):
        if not holds_run(directory) and (foreign := sorted(directory.glob("*.index"))):
            raise UsageError(
                f"{directory} holds checkpoints that `estkit train` did not write, such as "
                f"{listing(path.name for path in foreign[:1])}. Use a new --model_dir."
            )
        try:
            yield
        except BaseException:
            if made and not holds_run(directory):
                with contextlib.suppress(OSError):
                    for path in directory.iterdir():
                        path.unlink()
                    for path in made:
                        path.rmdir()
            raise

"""What every export format provides, and how its folder appears whole or not at all."""

from __future__ import annotations

import abc
import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import tensorflow as tf

from estkit.errors import UsageError
from estkit.formats import files
from estkit.pipeline.model import Model
from estkit.runtime.failures import failure_reason

# As Estimator names the folder of an export that it is writing.
UNFINISHED = "temp-"


class Exporter(abc.ABC):
    """A format. A subclass that `EXPORTERS.add` decorates is a choice for `export(format=...)`.

    Attributes:
        name: Its value of `format`.
    """

    name: ClassVar[str]

    @abc.abstractmethod
    def write(self, model: Model, checkpoint: str, export_dir: Path) -> Path:
        """Writes the model with a checkpoint's weights under `export_dir`, and returns its path."""


@contextlib.contextmanager
def whole_or_nothing(export_dir: Path) -> Iterator[None]:
    """Removes the unfinished folders that the block leaves, as Estimator does when it fails."""
    others = set(export_dir.glob(f"{UNFINISHED}*"))
    with files.removed_if_left_empty(export_dir):
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            raise UsageError(f"Cannot export to {export_dir}: {failure_reason(error)}.") from error
        finally:
            for folder in set(export_dir.glob(f"{UNFINISHED}*")) - others:
                shutil.rmtree(folder, ignore_errors=True)

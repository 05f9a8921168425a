"""An export's folder appears whole or not at all."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estkit.errors import UsageError
from estkit.formats import files
from estkit.runtime.failures import failure_reason

# As Estimator names the folder of an export that it is writing.
UNFINISHED = "temp-"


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

"""A SavedModel that takes raw values."""

from __future__ import annotations

import os
from pathlib import Path
from typing import final

import tensorflow as tf

from estkit.errors import UsageError
from estkit.export.folders import SCHEMA_FILE
from estkit.pipeline.exporters import EXPORTERS
from estkit.pipeline.exporters._base import Exporter
from estkit.pipeline.model import Model


@final
@EXPORTERS.add
class SavedModel(Exporter):
    name = "saved_model"

    def write(self, model: Model, checkpoint: str, export_dir: Path) -> Path:
        try:
            path = model.estimator().export_saved_model(
                str(export_dir),
                model.serving_input,
                assets_extra={SCHEMA_FILE: str(model.run.directory / SCHEMA_FILE)},
                checkpoint_path=checkpoint,
            )
        except (
            tf.errors.PermissionDeniedError,
            tf.errors.FailedPreconditionError,
            tf.errors.ResourceExhaustedError,
        ) as error:
            raise UsageError(f"Cannot export to {export_dir}: {error.message.strip()}") from None
        return Path(os.fsdecode(path))

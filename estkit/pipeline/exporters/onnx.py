"""An ONNX graph, which is checked against the SavedModel before it is kept."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from estkit.errors import UsageError, needing_extra, warn_once
from estkit.pipeline.exporters import EXPORTERS
from estkit.pipeline.exporters._base import UNFINISHED, Exporter, whole_or_nothing
from estkit.pipeline.exporters.saved_model import SavedModel
from estkit.pipeline.model import Model

with needing_extra("onnx"):
    from estkit.pipeline.onnx_graph.comparison import compare
    from estkit.pipeline.onnx_graph.conversion import convert


@EXPORTERS.add
class Onnx(Exporter):
    name = "onnx"

    def write(self, model: Model, checkpoint: str, export_dir: Path) -> Path:
        with _giving_the_reason(model):
            converted = convert(model, checkpoint)
        with whole_or_nothing(export_dir), tempfile.TemporaryDirectory() as scratch:
            folder = export_dir / f"{UNFINISHED}{uuid.uuid4().hex}"
            folder.mkdir(parents=True)
            reference = SavedModel().write(model, checkpoint, Path(scratch))
            shutil.copytree(reference / "assets.extra", folder / "assets.extra")
            converted.save(folder)
            with _giving_the_reason(model):
                compare(model, folder, reference)
            folder = folder.rename(export_dir / str(_next_number(export_dir)))
        for source in converted.texts.forms:
            warn_once(
                f"ONNX cannot take the words of {source.name!r} apart, so the graph's input is "
                f"{source.input!r}. Predictor, `estkit predict` and `estkit serve` make it from "
                "the raw column; any other program must do the same."
            )
        return folder


@contextlib.contextmanager
def _giving_the_reason(model: Model) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(
            f"Cannot export {model.run.directory} to ONNX: {str(error).rstrip('.')}. "
            "Export it with --format saved_model."
        ) from error


def _next_number(export_dir: Path) -> int:
    """The time, as a SavedModel's folder has, unless that would not make it the newest."""
    taken = (int(each.name) for each in export_dir.iterdir() if each.name.isdecimal())
    return max(int(time.time()), max(taken, default=0) + 1)

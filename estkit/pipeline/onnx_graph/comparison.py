"""Checks an ONNX export against the SavedModel of the same weights."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from estkit.errors import UsageError
from estkit.export.loaded import load
from estkit.files import Json
from estkit.pipeline.model import Model
from estkit.pipeline.onnx_graph.probes import probe_rows
from estkit.predictor import Predictor

TOLERANCE = 1e-4
_ROUNDING = 1e-6  # Of a large float32, which has no finer steps.


def compare(model: Model, onnx_dir: Path, saved_model_dir: Path) -> None:
    """A `UsageError` tells of the first output that differs."""
    rows = probe_rows(model.run.encoding)
    found, expected = (_predictions(folder, rows) for folder in (onnx_dir, saved_model_dir))
    for row, ours, theirs in zip(rows, found, expected, strict=True):
        for key in sorted(theirs, reverse=True):  # The probabilities tell more than a prediction.
            if _agree(model, ours[key], theirs[key]):
                continue
            if not (key == "prediction" and _is_close_call(model, ours[key], theirs)):
                raise UsageError(
                    f"ONNX Runtime gives the {key} {reprlib.repr(ours[key])} where the SavedModel "
                    f"gives {reprlib.repr(theirs[key])}, for the row {reprlib.repr(row)}"
                )


def _predictions(export_dir: Path, rows: Sequence[Json]) -> list[Json]:
    with contextlib.closing(load(export_dir)) as export:
        return Predictor(export).predict(rows)


def _agree(model: Model, ours: object, theirs: object) -> bool:
    found, expected = np.asarray(ours), np.asarray(theirs)
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return ours == theirs
    # A numeric label may have any unit, so the tolerance is in its standard deviations.
    tolerance = TOLERANCE * model.run.encoding.label_scale
    is_single = not model.run.encoding.label_float64
    return np.allclose(found, expected, _ROUNDING * is_single, tolerance)


def _is_close_call(model: Model, prediction: object, theirs: Json) -> bool:
    """Whether probabilities within the tolerance could lead to either choice of labels."""
    task, classes = model.task, model.task.label.classes
    if "probabilities" not in theirs:
        return False
    probabilities = np.reshape(theirs["probabilities"], [-1, len(classes)])
    if task.takes_threshold:
        deciding = probabilities if task.positive is None else probabilities[:, task.positive]
        if (abs(deciding - task.decision.threshold) <= TOLERANCE).any():
            return True
        if task.positive is not None:
            return False

    def log_probability(labels: object) -> float:
        ids = [classes.index(str(label)) for label in np.ravel(np.array(labels))]
        steps = range(len(ids)) if task.per_step else [0] * len(ids)
        return np.log(probabilities[steps, ids] + 1e-30).sum()

    same_count = np.size(np.array(prediction)) == np.size(theirs["prediction"])
    gap = log_probability(prediction) - log_probability(theirs["prediction"]) if same_count else 1
    return abs(gap) <= TOLERANCE

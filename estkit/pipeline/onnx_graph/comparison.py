"""Checks an ONNX export against the SavedModel of the same weights."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from estkit.columns.text.words import RawTextEncoder
from estkit.errors import UsageError
from estkit.formats.files import Json
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.model import Model
from estkit.pipeline.tasks._base import Task
from estkit.predictor import Predictor, load

_ROWS, _LONG_ROW_WORDS = 48, 600
_TOLERANCE = 1e-4
_FLOAT32_ROUNDING = 1e-6


def compare(model: Model, onnx_dir: Path, saved_model_dir: Path) -> None:
    """A `UsageError` tells of the first output that differs."""
    rows = example_rows(model.run.encoding)
    found, expected = (_predictions(folder, rows) for folder in (onnx_dir, saved_model_dir))
    for row, ours, theirs in zip(rows, found, expected, strict=True):
        if key := difference(model, ours, theirs):
            raise UsageError(
                f"ONNX Runtime gives the {key} {reprlib.repr(ours[key])} where the SavedModel "
                f"gives {reprlib.repr(theirs[key])}, for the row {reprlib.repr(row)}"
            )


def example_rows(encoding: Encoding) -> list[Json]:
    """The first has more words than a transformer reads at once, and the last has no values."""
    rows = list(encoding.examples(_ROWS))
    for encoder in encoding.encoders:
        if isinstance(encoder, RawTextEncoder):
            rows[0] |= encoder.example(np.random.default_rng(0), _LONG_ROW_WORDS)
    return rows if encoding.windows else [*rows, dict.fromkeys(rows[0])]


def difference(model: Model, ours: Json, theirs: Json) -> str | None:
    """An output in which two results for one row differ by more than rounding explains."""
    for part in model.task.parts:
        found, expected = part.outputs(ours), part.outputs(theirs)
        task, encoding = part.task, part.encoding(model.run.encoding)
        keys = [key for key in expected if not _agree(task, encoding, found[key], expected[key])]
        if keys and not (keys == ["prediction"] and _is_close_call(task, found, expected)):
            key = max(keys)  # The probabilities tell more than the prediction.
            return f"{part.name}/{key}" if part.name else key
    return None


def _predictions(export_dir: Path, rows: Sequence[Json]) -> list[Json]:
    with contextlib.closing(load(export_dir)) as export:
        return Predictor(export).predict(rows)


def _agree(task: Task, encoding: Encoding, ours: object, theirs: object) -> bool:
    found, expected = np.asarray(ours), np.asarray(theirs)
    if found.shape != expected.shape or expected.dtype.kind != "f":
        return ours == theirs
    # A numeric label may have any unit, so the tolerance is in its standard deviations.
    means, scales = np.transpose([(each.mean, each.scale) for each in encoding.label_scales[0]])
    if task.decision.loss in ("poisson", "gamma"):  # Under a log link, it grows with the value.
        scales = scales * np.maximum(abs(expected) / np.maximum(means, scales), 1)
    rounding = 0.0 if encoding.label_float64 else _FLOAT32_ROUNDING
    return bool((abs(found - expected) <= _TOLERANCE * scales + rounding * abs(expected)).all())


def _is_close_call(task: Task, ours: Json, theirs: Json) -> bool:
    """Whether probabilities within the tolerance could lead to either choice of labels."""
    if "probabilities" not in theirs:
        return False
    classes = task.label.classes
    probabilities = np.reshape(theirs["probabilities"], [-1, len(classes)])
    deciding = probabilities if task.positive is None else probabilities[:, task.positive]
    if task.takes_threshold and (abs(deciding - task.decision.threshold) <= _TOLERANCE).any():
        return True
    our_ids, their_ids = (
        [classes.index(str(label)) for label in np.ravel(each["prediction"])]
        for each in (ours, theirs)
    )
    if task.positive is not None or len(our_ids) != len(their_ids):
        return False
    if not task.per_step:
        return np.allclose(probabilities[0, our_ids], probabilities[0, their_ids], 0, _TOLERANCE)
    # Under a scheme, two paths can be equally likely though none of their tags are.
    scores = np.log(probabilities[np.arange(len(our_ids)), [our_ids, their_ids]] + 1e-30)
    return bool(np.ptp(scores.sum(1)) <= _TOLERANCE)

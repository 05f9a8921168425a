"""The settings that the launcher picks from the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from estkit.data import Task
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.encoding.sequences import SequenceEncoder
from estkit.pipeline.encoding.words import Words

_STEPS_BETWEEN_EVALUATIONS = (25, 2000)
_PATIENCE_EVALUATIONS, _PATIENCE_STEPS = 5, 500
_MAX_EPOCHS, _MAX_TEXT_EPOCHS, _LEAST_STEP_LIMIT = 100, 12, 2000
_SMALL_DATA_ROWS = 20_000
_NARROW_TABLE_COLUMNS = 200


def batch_size(encoding: Encoding, rows: int) -> int:
    if encoding.recurrent_keys:
        return 32 if rows < _SMALL_DATA_ROWS else 64
    if rows < _SMALL_DATA_ROWS:
        return 32 if rows < 1000 else 128
    return 256 if rows < 500_000 else 1024


def save_checkpoints_steps(steps_per_epoch: float) -> int:
    fewest, most = _STEPS_BETWEEN_EVALUATIONS
    return min(max(math.ceil(steps_per_epoch), fewest), most)


def patience(steps_between_evaluations: int) -> int:
    return max(_PATIENCE_EVALUATIONS, math.ceil(_PATIENCE_STEPS / steps_between_evaluations))


def max_steps(encoding: Encoding, steps_per_epoch: float) -> int:
    epochs = _MAX_TEXT_EPOCHS if _reads_words(encoding) else _MAX_EPOCHS
    return max(math.ceil(epochs * steps_per_epoch), _LEAST_STEP_LIMIT)


def params(encoding: Encoding, task: Task, rows: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model_fn's params, with those that were `given` in place of ours."""
    chosen = _rnn(encoding, task, rows) if encoding.recurrent_keys else _dnn(encoding, rows)
    if str(given.get("optimizer", chosen["optimizer"])).lower() != chosen["optimizer"].lower():
        del chosen["learning_rate"]  # Another optimizer has its own usual rate.
    if "num_units" in given:
        chosen.pop("units", None)
    return {**chosen, "clip_norm": 5.0, "average_decay": 0.999, **given}


def _dnn(encoding: Encoding, rows: int) -> dict[str, Any]:
    narrow = len(encoding.specs()) <= _NARROW_TABLE_COLUMNS and not any(
        isinstance(encoder, SequenceEncoder) for encoder in encoding.encoders
    )
    network = {"hidden_units": [256, 128], "activation_fn": "relu", "dropout": 0.2}
    # Muon gets more out of few rows, but its step is dear, and more so on a wide input.
    if narrow and rows < _SMALL_DATA_ROWS:
        return {"optimizer": "Muon", "learning_rate": 0.003, **network}
    return {"optimizer": "LazyAdam", "learning_rate": 0.002, **network}


def _rnn(encoding: Encoding, task: Task, rows: int) -> dict[str, Any]:
    chosen: dict[str, Any] = {
        "optimizer": "LazyAdam",
        "learning_rate": 0.003,
        "units": [64],
        "cell_type": "lstm",
        "bidirectional": True,
        "dropout": 0.3,
    }
    if _reads_words(encoding):
        chosen["input_dropout"] = 0.3
        if task is not Task.TAGGING and rows < _SMALL_DATA_ROWS:
            chosen["learning_rate"] = 0.006  # With few labels, a word's vector gets few updates.
    if task is not Task.TAGGING:
        chosen["pooling"] = "max"
    if len(encoding.encoders) > len(encoding.recurrent_keys):
        chosen["hidden_units"] = [128]  # lets the sequence and the other columns interact
    return chosen


def _reads_words(encoding: Encoding) -> bool:
    return any(isinstance(encoder, Words) and encoder.recurrent for encoder in encoding.encoders)

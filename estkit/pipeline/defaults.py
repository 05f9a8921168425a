"""The settings that the launcher picks from the data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from estkit.data import Task
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.encoding.words import Words

PATIENCE = 5
MIN_STEPS = 1000

_MAX_EPOCHS = 100
_STEPS_BETWEEN_EVALUATIONS = (100, 2000)


def batch_size(encoding: Encoding, rows: int) -> int:
    if encoding.recurrent_keys:
        return 32 if rows < 20_000 else 64
    return 32 if rows < 1000 else 128 if rows < 20_000 else 256 if rows < 500_000 else 1024


def save_checkpoints_steps(steps_per_epoch: float) -> int:
    fewest, most = _STEPS_BETWEEN_EVALUATIONS
    return min(max(math.ceil(steps_per_epoch), fewest), most)


def max_steps(steps_per_epoch: float, epochs: int | None, given: int | None) -> int:
    """The lower of the user's two limits, or else one that early stopping rarely reaches."""
    limits = [limit for limit in (given, epochs and math.ceil(epochs * steps_per_epoch)) if limit]
    return min(limits, default=max(math.ceil(_MAX_EPOCHS * steps_per_epoch), 2 * MIN_STEPS))


def params(encoding: Encoding, task: Task, rows: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The model_fn's params, with those that were `given` in place of ours."""
    chosen = {"average_decay": 0.999, **_network(encoding, task, rows)}
    if given.get("optimizer", chosen["optimizer"]).lower() != chosen["optimizer"].lower():
        # These were tuned for our optimizer; another one has its own usual values.
        chosen = {k: v for k, v in chosen.items() if k not in ("learning_rate", "weight_decay")}
    if "num_units" in given:
        chosen.pop("units", None)
    return {**chosen, **given}


def _network(encoding: Encoding, task: Task, rows: int) -> dict[str, Any]:
    chosen: dict[str, Any] = {"optimizer": "LazyAdam", "learning_rate": 0.002, "dropout": 0.3}
    if not encoding.recurrent_keys:
        return chosen | {"hidden_units": [256, 128]}
    chosen |= {"units": [64], "cell_type": "lstm", "bidirectional": True}
    if any(isinstance(e, Words) and e.recurrent for e in encoding.encoders):
        chosen["input_dropout"] = 0.3
    if task is not Task.TAGGING:
        chosen["pooling"] = "max"
    if len(encoding.encoders) > len(encoding.recurrent_keys):
        chosen["hidden_units"] = [128]  # lets the sequence and the other columns interact
    return chosen

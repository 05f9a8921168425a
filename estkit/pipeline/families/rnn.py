"""A recurrent network, for text and sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from estkit import models
from estkit.errors import UsageError
from estkit.formats.files import Json
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.families._base import FEW_ROWS, LEAST_STEP_LIMIT, CannedFamily

if TYPE_CHECKING:
    from estkit.columns.encoder import ModelInputs, SequenceColumn
    from estkit.pipeline.encoding import Encoding
    from estkit.pipeline.store.directory import Run

_VERY_FEW_ROWS, _MANY_CHANNELS = 2000, 8


@FAMILIES.add
class RNN(CannedFamily):
    name = "rnn"
    params_type = models.RNNParams

    def suitability(self, sequences: Sequence[SequenceColumn]) -> int:
        return 2 if self._candidates(sequences, named=False) else 0

    def step_inputs(self, sequences: Sequence[SequenceColumn], named: bool) -> list[SequenceColumn]:
        """The tagged or else the longest sequence, with all that are as long in every row."""
        if not (candidates := self._candidates(sequences, named)):
            raise UsageError("An RNN needs a column of text or of lists. Leave out --model rnn.")
        main = max(candidates, key=lambda sequence: sequence.steps)
        return [s for s in sequences if s.lengths_checksum == main.lengths_checksum]

    def default_params(self, encoding: Encoding, rows: int) -> Json:
        chosen: Json = {
            "optimizer": "LazyAdam",
            "learning_rate": 0.003,
            "units": [64],
            "cell_type": "lstm",
            "bidirectional": True,
            "dropout": 0.3,
        }
        if encoding.steps_hold_words:
            chosen["input_dropout"] = 0.3
            if not self.task.per_step and rows < FEW_ROWS:
                chosen["learning_rate"] = 0.006  # With few labels, a word gets few updates.
        elif rows < _VERY_FEW_ROWS and encoding.step_channels >= _MANY_CHANNELS:
            # Where other channels can stand in for a dropped one, dropping makes up for few rows.
            chosen |= {"units": [128], "input_dropout": 0.2, "dropout": 0.5}
        if not self.task.per_step:
            chosen["pooling"] = "max"
        if len(encoding.encoders) > len(encoding.step_keys):
            chosen["hidden_units"] = [128]  # lets the sequence and the other columns interact
        return chosen

    def batch_size(self, rows: int) -> int:
        return 32 if rows < FEW_ROWS else 64

    def max_steps(self, run: Run, steps_per_epoch: float) -> int:
        if run.encoding.steps_hold_words:
            return max(math.ceil(12 * steps_per_epoch), LEAST_STEP_LIMIT)
        return super().max_steps(run, steps_per_epoch)

    def advice(self, run: Run) -> str:
        if not run.encoding.steps_hold_words or run.schema.sequence_by:
            return ""
        return "For text, --model transformer is usually more accurate. It downloads an encoder."

    def input_params(self, inputs: ModelInputs) -> Json:
        return {
            "sequence_feature_columns": inputs.sequence_columns,
            "context_feature_columns": inputs.context_columns,
            "sequence_length_key": inputs.length_key,
            "return_sequences": self.task.per_step,
        }

    def _candidates(self, sequences: Sequence[SequenceColumn], named: bool) -> list[SequenceColumn]:
        if self.task.per_step:
            return [s for s in sequences if s.name == self.task.label.aligned_with]
        return [s for s in sequences if named or not s.is_vector]

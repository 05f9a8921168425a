"""A class for each step of a sequence."""

from __future__ import annotations

from typing import Any, final

import tensorflow as tf

from estkit import data, heads
from estkit.arrays import Arrays, sequence_spec
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed.labels import LabelItems
from estkit.pipeline.scoring.outcomes import Outcomes
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Outputs
from estkit.pipeline.tasks._classes import OneClassTask

_MASK = "sequence_mask"


@final
@TASKS.add
class Tagging(OneClassTask):
    name = "tagging"
    reads = data.Task.TAGGING
    label_spec = sequence_spec(tf.int64)

    def head(self, encoding: Encoding, training: bool) -> heads.Head:
        return heads.SequentialHeadWrapper(super().head(encoding, training), _MASK)

    def outcomes(self, outputs: Arrays, labels: LabelItems) -> Outcomes:
        real_steps = outputs["probabilities"][outputs[_MASK].astype(bool)]
        return super().outcomes({"probabilities": real_steps}, labels)

    def outputs(self, predictions: Outputs, encoding: Encoding) -> Outputs:
        return {**super().outputs(predictions, encoding), _MASK: predictions[_MASK]}

    def _by_class(self, probabilities: list[Any]) -> Any:
        return list(map(super()._by_class, probabilities))

"""A feed-forward network, for tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, final

from estkit import models
from estkit.files import Json
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.families._base import FEW_ROWS, Family

if TYPE_CHECKING:
    import tensorflow as tf

    from estkit.base import Labels
    from estkit.heads import Head
    from estkit.pipeline.encoding import Encoding, ModelInputs, SequenceColumn

_NARROW_TABLE_COLUMNS = 200


@final
@FAMILIES.add
class DNN(Family):
    name = "dnn"
    params_type = models.DNNParams

    def suitability(self, sequences: Sequence[SequenceColumn]) -> int:
        return 1

    def default_params(self, encoding: Encoding, rows: int) -> Json:
        narrow = len(encoding.specs()) <= _NARROW_TABLE_COLUMNS and not encoding.sequences
        network = {"hidden_units": [256, 128], "activation_fn": "relu", "dropout": 0.2}
        # Muon gets more out of few rows, but its step is dear, and more so on a wide input.
        if narrow and rows < FEW_ROWS:
            return {"optimizer": "Muon", "learning_rate": 0.003, **network}
        return {"optimizer": "LazyAdam", "learning_rate": 0.002, **network}

    def spec(
        self,
        inputs: ModelInputs,
        labels: Labels,
        mode: str,
        head: Head,
        params: Json,
        config: tf.estimator.RunConfig,
    ) -> tf.estimator.EstimatorSpec:
        params = {**params, "head": head, "feature_columns": inputs.context_columns}
        return models.dnn_model_fn(inputs.features, labels, mode, params, config)

"""The labels of typed rows as flat arrays, whatever the task."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from estkit.data import Schema


class LabelItems(NamedTuple):
    """Each number, class or tag, with its row. `row_weights` has one entry for each row."""

    values: np.ndarray
    rows: np.ndarray
    row_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """The weight of each item."""
        return self.row_weights[self.rows]

    @classmethod
    def of(cls, batch: pa.RecordBatch, schema: Schema) -> LabelItems:
        assert schema.label is not None
        labels, weights = batch[schema.label.name], row_weights(batch, schema)
        if not pa.types.is_nested(labels.type):
            return cls(labels.to_numpy(), np.arange(len(batch)), weights)
        values, rows = labels.flatten().to_numpy(), pc.list_parent_indices(labels).to_numpy()
        if schema.label.aligned_with is None:  # A row may name one of its labels twice.
            classes = len(schema.label.classes)
            rows, values = np.divmod(np.unique(rows.astype(np.int64) * classes + values), classes)
        return cls(values, rows, weights)

    def totals(self, classes: int) -> np.ndarray:
        """The weight of each class or, with no classes, the weighted sum of the numbers."""
        if classes:
            return np.bincount(self.values, self.weights, classes)
        return np.array([self.values @ self.weights])


def row_weights(batch: pa.RecordBatch, schema: Schema) -> np.ndarray:
    if schema.weight_column is None:
        return np.ones(len(batch))
    return batch[schema.weight_column].to_numpy().astype(np.float64)

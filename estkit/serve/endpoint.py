"""One signature of an export, ready to run, and what is known of how it treats rows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from estkit.errors import UsageError, listing
from estkit.export.inputs import Inputs
from estkit.export.loaded import LoadedExport, TensorInfo
from estkit.export.rows import Field, Row
from estkit.predictor import Predictor

Arrays = dict[str, np.ndarray]


class Endpoint:
    """Raises `UsageError` for a signature that JSON cannot call.

    Attributes:
        features: The keys of the Examples that its only input holds, if the graph shows them.
        is_trained: Whether `estkit train` made it. Its model then treats each row by itself and
            masks padding.
        has_batch_axis: Whether every input and output may have any number of rows.
        has_fixed_outputs: Whether the shape of a row's outputs is known beforehand.
        least: The smallest shape of a row's value, for the inputs that hold lists.
        list_columns: Those of a model from `estkit train`, in which a string may hold a list.
    """

    def __init__(self, export: LoadedExport, name: str) -> None:
        self.name = name
        _, self.inputs, self.outputs = export.signatures[name]
        if not self.inputs:
            raise UsageError(f"The signature {name!r} takes no inputs.")
        tensors = [*self.inputs.items(), *self.outputs.items()]
        if unfit := [key for key, info in tensors if not _fits_json(info)]:
            raise UsageError(
                f"The signature {name!r} has {listing(unfit)}, and JSON carries only dense tensors "
                "of numbers, booleans and strings. Export with estkit.export.raw_receiver_fn."
            )
        self.predictor = Predictor(export, signature=name)
        writer, schema = export.example_writer(name), self.predictor.schema
        self.features = writer.names if writer else None
        self.is_trained = schema is not None
        renamed = Inputs.of_export(export.export_dir).renamed if schema else {}
        self._columns = {key: column for column, key in renamed.items()}

        self.has_batch_axis = all(
            info.shape is None or info.shape[:1] == (None,) for _, info in tensors
        )
        self.has_fixed_outputs = all(
            info.shape is not None and None not in info.shape[1:] for info in self.outputs.values()
        )
        self.least = {
            self._columns.get(key, key): tuple(size or 1 for size in info.shape[1:])
            for key, info in self.inputs.items()
            if info.shape and info.shape[1:]
        }
        self.list_columns = frozenset(self.least if schema else ())

    def by_column(self, rows: Sequence[Row]) -> Sequence[Row]:
        """The rows as Predictor takes them.

        A client of TensorFlow Serving knows a renamed column by its input's name, and pads lists.
        """
        if self._columns:
            rows = [{self._columns.get(key, key): row[key] for key in row} for row in rows]
        rows = self.predictor.flat(rows)
        if not (lists := self.list_columns):
            return rows
        return [{k: _unpadded(v) if k in lists else v for k, v in row.items()} for row in rows]

    def serialized(self, rows: Sequence[Row]) -> Arrays:
        """The only input, from rows that hold Examples which the client has written."""
        return {key: Field(key, object, ()).batch(rows, 0) for key in self.inputs}

    def whole(self, rows: Sequence[Row]) -> Arrays:
        """The inputs, from a single row that holds each one's entire tensor."""
        if absent := sorted(self.inputs.keys() - rows[0].keys()):
            raise UsageError(f'"inputs" lacks {listing(absent)}. It has {listing(rows[0])}.')
        return {
            key: Field(key, info.dtype, info.shape).batch(rows, 0)[0, ...]
            for key, info in self.inputs.items()
        }


def _unpadded(steps: object) -> object:
    def is_padding(value: object) -> bool:
        return all(map(is_padding, value)) if type(value) is list else value == "" or value != value

    if type(steps) is not list:
        return steps
    return [*itertools.dropwhile(is_padding, reversed(steps))][::-1]


def _fits_json(info: TensorInfo) -> bool:
    return bool(info.name) and info.dtype is not None and info.dtype.kind in "Obiuf"

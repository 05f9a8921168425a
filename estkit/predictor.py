"""Predictions from an export, in plain Python values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, final

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from estkit.bridge import serving
from estkit.data.base import Frame
from estkit.errors import UsageError, listing, suggestion
from estkit.export import examples, find_export
from estkit.export.columns import ColumnField, Columns
from estkit.export.results import Results
from estkit.export.rows import Field, Row, as_rows, check_keys, is_frame
from estkit.files import Json, PathLike
from estkit.runtime.failures import failed_check
from estkit.training.locking import model_directory

_BATCH_SIZE = 1024


@final
class Predictor:
    """Loads an export once and predicts with it. Threads may share one.

    Args:
        path: An export, a folder of numbered exports, or a model directory (its best export).
        signature: By default `predict` if the export has it, else `serving_default`.
        outputs: The outputs to compute; by default all of the signature's.

    An export from `estkit train` takes each value as its training file could have held it.
    """

    def __init__(
        self,
        path: PathLike | bytes,
        *,
        signature: str | None = None,
        outputs: Iterable[str] | None = None,
    ) -> None:
        self.export_dir = find_export(path)
        graph = tf.Graph()
        with graph.as_default():
            config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
            session = tf.compat.v1.Session(config=config)
            chosen = self._signature(self._load(session).signature_def, signature)

        inputs = sorted(chosen.inputs.items())
        self._fields = [_field(name, info) for name, info in inputs]
        self._feeds = [info.name for _, info in inputs]
        parsers = len(inputs) == 1 and examples.parsers_of(graph.get_tensor_by_name(self._feeds[0]))
        self._writer = examples.ExampleWriter(parsers) if parsers else None
        self._columns = Columns.of(self.export_dir, self._fields)
        self._readers: Sequence[Field | ColumnField] = (
            self._columns.fields if self._columns else self._fields
        )
        self._names = (
            self._writer.names if self._writer else frozenset(r.name for r in self._readers)
        )

        shapes = {key: tf.TensorShape(info.tensor_shape) for key, info in chosen.outputs.items()}
        wanted = sorted(shapes) if outputs is None else list(outputs)
        for key in wanted:
            if key not in shapes:
                raise UsageError(f"The model has no output {key!r}. {suggestion(key, shapes)}")
        self._results = Results(shapes, wanted)
        self._sources = {key: chosen.outputs[key].name for key in self._results.keys}
        self._fetches = sorted(set(self._sources.values()).difference(self._feeds))
        self._call = serving.direct_call(session, self._feeds, self._fetches)

    def predict(self, rows: Iterable[Row] | Frame) -> list[Json]:
        """One dict of outputs for each dict of inputs, or each row of a frame or an Arrow table.

        None or an absent key is a missing value.
        """
        if self._columns and is_frame(rows):
            requests = self._columns.requests(rows, _BATCH_SIZE)
            return [row for feeds in requests for row in self._run(feeds)]
        rows = as_rows(rows)
        check_keys(rows, self._names)
        encoders = [self._writer] if self._writer else self._readers
        predictions = []
        for start in range(0, len(rows), _BATCH_SIZE):
            batch = rows[start : start + _BATCH_SIZE]
            predictions += self._run([encoder.batch(batch, start) for encoder in encoders])
        return predictions

    def predict_batch(self, arrays: Mapping[str, np.ndarray]) -> list[Json]:
        """As `predict`, from an array for each of the signature's inputs, already padded."""
        for field, reader in zip(self._fields, self._readers, strict=True):
            if field.name not in arrays and reader.name in arrays:  # The input of a renamed column.
                arrays = {**arrays, field.name: arrays[reader.name]}
        if absent := [field.name for field in self._fields if field.name not in arrays]:
            raise UsageError(f"arrays lacks {listing(absent)}. It has {listing(arrays)}.")
        feeds = {field.name: field.checked(arrays[field.name]) for field in self._fields}
        sizes = {name: len(array) for name, array in feeds.items()}
        if len(set(sizes.values())) > 1:
            raise UsageError(f"The arrays must have equal numbers of rows, not {sizes}.")
        return self._run(list(feeds.values())) if any(sizes.values()) else []

    def _run(self, feeds: list[np.ndarray]) -> list[Json]:
        try:
            fetched = self._call(*feeds)
        except tf.errors.InvalidArgumentError as error:
            reason = failed_check(error) or error.message.partition("\n")[0]
            raise UsageError(f"The model refused the rows: {reason}") from error
        tensors = dict(zip(self._feeds + self._fetches, [*feeds, *fetched], strict=True))
        arrays = {key: np.asarray(tensors[name]) for key, name in self._sources.items()}
        return self._results.rows(arrays, len(feeds[0]))

    def _load(self, session: tf.compat.v1.Session) -> Any:
        try:
            return serving.load(session, str(self.export_dir))
        except (
            OSError,
            RuntimeError,
            ValueError,
            IndexError,
            DecodeError,
            tf.errors.OpError,
        ) as error:
            model_directory(self.export_dir)  # Its path may be all that is wrong.
            reason = str(error).strip().partition("\n")[0][:200]
            raise UsageError(
                f"Cannot load the export in {self.export_dir}. Export the model again. ({reason})"
            ) from error

    def _signature(self, signatures: Mapping[str, Any], name: str | None) -> Any:
        name = name or ("predict" if "predict" in signatures else "serving_default")
        if name not in signatures:
            raise UsageError(
                f"{self.export_dir} has no signature {name!r}. {suggestion(name, signatures)}"
            )
        return signatures[name]


def _field(name: str, info: Any) -> Field:
    if not info.name:
        raise UsageError(
            f"The input {name!r} is sparse or ragged, and Predictor feeds dense inputs only. "
            "Export with estkit.export.raw_receiver_fn."
        )
    shape = tf.TensorShape(info.tensor_shape)
    row_shape = None if shape.rank is None else tuple(shape[1:])
    return Field(name, tf.as_dtype(info.dtype).as_numpy_dtype, row_shape)

"""`predict`: from a file or a frame to a prediction for each row."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, final

import pyarrow as pa

from estkit.data import Data, Kind, ReadOptions, Schema, name_of, notices, read_typed
from estkit.errors import UsageError
from estkit.export.folders import holds_export
from estkit.formats.files import Json, PathLike
from estkit.pipeline import prediction_columns
from estkit.pipeline.class_outputs import ClassOutputs
from estkit.pipeline.decision import THRESHOLD_NEEDS, Decision, needless
from estkit.pipeline.settings import checked_threshold
from estkit.predictor import Predictor

if TYPE_CHECKING:
    from estkit.pipeline.model import Model
    from estkit.pipeline.tasks._base import Task

_PREDICTION_ROWS = 256
_OUTPUTS = ("prediction", "probabilities")


def predict(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    threshold: float | None = None,
) -> Iterator[Json]:
    """Yields each row's id, any tagged `tokens`, `prediction` and, for classes, `probabilities`.

    Args:
        model_dir: A model directory, or an export of one. An ONNX export needs no TensorFlow.
        data: A file or a glob, a pandas or Polars frame, or an Arrow table.
        read_options: What should not be left to detection.
        threshold: It takes the place of the export's own.
    """
    return notices.once_over(_Job(model_dir, read_options, threshold).rows(data))


def predict_batches(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    threshold: float | None = None,
) -> Iterator[pa.RecordBatch]:
    """As `predict_table`, a part at a time, for data that is larger than memory."""
    return notices.once_over(_Job(model_dir, read_options, threshold).batches(data))


def predict_table(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    threshold: float | None = None,
) -> pa.Table:
    """As `predict`, in columns, with `probability_<label>` for each class.

    >>> import tempfile, estkit
    >>> rows = pa.table({"x": [x / 10 for x in range(100)], "level": ["low"] * 50 + ["high"] * 50})
    >>> _ = estkit.pipeline.train(rows, "level", model_dir := tempfile.mkdtemp(), max_steps=1)
    >>> predict_table(model_dir, rows).column_names
    ['prediction', 'probability_high', 'probability_low']
    """
    batches = predict_batches(model_dir, data, read_options=read_options, threshold=threshold)
    return pa.Table.from_batches(batches)


@final
class _Job:
    """A model directory also has the run's task, its ways of reading, and what it was shown."""

    def __init__(self, path: PathLike, options: ReadOptions | None, threshold: float | None):
        self._options, self._decides = options or ReadOptions(), threshold is not None
        self._model: Model | None = None
        self._outputs: Task | ClassOutputs | None
        if holds_export(path):
            self._predictor = Predictor(path)
            self._schema, self._outputs = _described(self._predictor, threshold)
        else:
            from estkit.pipeline import trained  # They start TensorFlow.
            from estkit.pipeline.store.directory import Run  # They start TensorFlow.

            run = Run.load(path)
            self._model = trained.with_threshold(run, threshold)
            self._options = trained.lasting_options(run, options)
            self._predictor = Predictor(path)
            self._schema, self._outputs = run.schema, self._model.task

    def rows(self, data: Data) -> Iterator[Json]:
        for copied, predicted in self._parts(data):
            given = {key: column.to_pylist() for key, column in copied.items()}
            for index, outputs in enumerate(predicted):
                yield {key: values[index] for key, values in given.items()} | outputs

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        assert self._schema.label is not None
        return prediction_columns.batches(self._parts(data), self._schema.label, name_of(data))

    def _parts(self, data: Data) -> Iterator[prediction_columns.Part]:
        copied = _copied_columns(self._schema)
        typed = read_typed(data, self._schema, self._options, labelled=False)
        for batch in self._model.watched(typed, name_of(data)) if self._model else typed:
            given = {key: batch[name] for key, name in copied.items() if name in batch.schema.names}
            starts = range(0, len(batch), _PREDICTION_ROWS)
            slices = (batch.slice(start, _PREDICTION_ROWS) for start in starts)
            yield given, [row for part in slices for row in self._predicted(part)]

    def _predicted(self, batch: pa.RecordBatch) -> Iterable[Json]:
        served = self._predictor.predict_batch(self._predictor.request(batch))
        if self._outputs is None:
            return served
        decided = map(self._outputs.decided, served) if self._decides else served
        return map(self._outputs.readable, decided)


def _described(predictor: Predictor, threshold: float | None) -> tuple[Schema, ClassOutputs | None]:
    """What an export says of itself."""
    schema = predictor.schema
    if schema is None or schema.label is None:
        raise UsageError(
            f"{predictor.export_dir} is not from `estkit train`, so it does not say how a file is "
            "read. Give its rows to estkit.Predictor, or to `estkit serve`."
        )
    decision = Decision.of_export(predictor.export_dir)
    if threshold is not None:
        decision = dataclasses.replace(decision, threshold=checked_threshold(threshold))
    outputs = ClassOutputs(schema.label, decision)
    if threshold is not None and not outputs.takes_threshold:
        raise needless(THRESHOLD_NEEDS, schema.label, schema.label.task.value)
    return schema, outputs if schema.label.classes else None


def _copied_columns(schema: Schema) -> dict[str, str]:
    """The columns that go beside a prediction, by their keys there: the id, and tagged tokens."""
    assert schema.label is not None
    tagged = schema.label.aligned_with
    are_tokens = any(c.name == tagged and c.kind is Kind.TOKENS for c in schema.features)
    tokens = {"tokens": tagged} if tagged and are_tokens else {}
    if (name := schema.id_column) is None:
        return tokens
    if name not in (*_OUTPUTS, *tokens):
        return {name: name, **tokens}
    notices.warn_once(f"The id column {name!r} is written as {f'{name}_id'!r}.")
    return {f"{name}_id": name, **tokens}

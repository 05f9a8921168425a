"""`predict`: from a file or a frame to a prediction for each row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from estkit.data import Data, Kind, ReadOptions, Schema, name_of, notices, read_typed
from estkit.errors import UsageError
from estkit.export.folders import holds_export
from estkit.formats.files import Json, PathLike
from estkit.pipeline.settings import checked_threshold
from estkit.predictor import Predictor
from estkit.targets import Target, several, target_of
from estkit.targets.base import Decision

_PREDICTION_ROWS = 256
_OUTPUTS = ("prediction", "probabilities")

# The columns that are copied from the data, and a row of `predict` for each of their rows.
Part = tuple[dict[str, pa.Array], list[Json]]


def predict(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    threshold: float | None = None,
) -> Iterator[Json]:
    """Yields each row's id, any tagged `tokens`, `prediction` and, for classes, `probabilities`.

    A forecaster takes history, and yields a row for each series and future time.

    Args:
        model_dir: A model directory, or an export of one. An ONNX export needs no TensorFlow.
        data: A file, a glob or a folder of Parquet; or a frame or an Arrow table.
        read_options: What should not be left to detection.
        threshold: It takes the place of the export's own.
    """
    return notices.once_over(_Predictions(model_dir, read_options, threshold).rows(data))


def predict_batches(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    threshold: float | None = None,
) -> Iterator[pa.RecordBatch]:
    """As `predict_table`, a part at a time, for data that is larger than memory."""
    return notices.once_over(_Predictions(model_dir, read_options, threshold).batches(data))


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
    >>> model_dir = tempfile.mkdtemp()
    >>> _ = estkit.pipeline.train(rows, "level", model_dir, model="trees", max_steps=1)
    >>> predict_table(model_dir, rows).column_names
    ['prediction', 'probability_high', 'probability_low']
    """
    batches = predict_batches(model_dir, data, read_options=read_options, threshold=threshold)
    return pa.Table.from_batches(batches)


class _Predictions:
    """A model directory also has the run's task, its ways of reading, and what it was shown."""

    def __init__(self, path: PathLike, options: ReadOptions | None, threshold: float | None):
        self._options, self._decides = options or ReadOptions(), threshold is not None
        self._model = None
        self._outputs: several.Decoder
        if holds_export(path):
            self._predictor = Predictor(path)
            self._schema, self._targets = _described(self._predictor, threshold)
            first, *others = self._targets
            named = {target.label.name: target for target in self._targets}
            self._outputs = several.Several(named) if others else first
        else:
            from estkit.pipeline import trained  # They start TensorFlow.
            from estkit.pipeline.model import Model  # They start TensorFlow.

            run = trained.exported_run(path)
            self._model = trained.with_threshold(Model(run), threshold)
            self._options = trained.lasting_options(run, options)
            self._predictor = Predictor(path)
            self._schema, self._outputs = run.schema, self._model.task
            self._targets = [part.task.target for part in self._model.task.parts]

    def rows(self, data: Data) -> Iterator[Json]:
        for copied, predicted in self._parts(data):
            given = {key: column.to_pylist() for key, column in copied.items()}
            for index, outputs in enumerate(predicted):
                ids = {key + "_id" * (key in outputs): each[index] for key, each in given.items()}
                yield ids | outputs

    def batches(self, data: Data) -> Iterator[pa.RecordBatch]:
        return as_batches(self._parts(data), self._targets, name_of(data))

    def _parts(self, data: Data) -> Iterator[Part]:
        copied = _copied_columns(self._schema)
        typed = read_typed(data, self._schema, self._options, labelled=False)
        for batch in self._model.watched(typed, name_of(data)) if self._model else typed:
            starts = range(0, len(batch), _PREDICTION_ROWS)
            slices = (batch.slice(start, _PREDICTION_ROWS) for start in starts)
            if self._schema.forecast:
                yield from (({}, list(self._predictor.forecasts([part]))) for part in slices)
                continue
            given = {key: batch[name] for key, name in copied.items() if name in batch.schema.names}
            yield given, [row for part in slices for row in self._predicted(part)]

    def _predicted(self, batch: pa.RecordBatch) -> Iterable[Json]:
        served = self._predictor.predict_batch(self._predictor.request(batch))
        decided = map(self._outputs.decided, served) if self._decides else served
        return map(self._outputs.readable, decided)


def _described(predictor: Predictor, threshold: float | None) -> tuple[Schema, list[Target]]:
    """What an export says of itself."""
    schema = predictor.schema
    if schema is None or not schema.labels:
        raise UsageError(
            f"{predictor.export_dir} is not from `estkit train`, so it does not say how a file is "
            "read. Give its rows to estkit.Predictor, or to `estkit serve`."
        )
    decision = Decision.of_export(predictor.export_dir)
    if threshold is not None:
        decision = decision.with_all(threshold=checked_threshold(threshold))
    targets = [target_of(label, decision=decision.of(label.name)) for label in schema.labels]
    if threshold is not None and not any(target.takes_threshold for target in targets):
        raise targets[0].inapplicable("threshold", targets[0].name)
    return schema, targets


def _copied_columns(schema: Schema) -> dict[str, str]:
    """The columns that go beside a prediction, by their keys there: the id, and tagged tokens."""
    tagged = schema.labels[0].aligned_with
    are_tokens = any(c.name == tagged and c.kind is Kind.TOKENS for c in schema.features)
    tokens = {"tokens": tagged} if tagged and are_tokens else {}
    if (name := schema.id_column) is None:
        return tokens
    if name not in (*_OUTPUTS, *tokens):
        return {name: name, **tokens}
    notices.warn_once(f"The id column {name!r} is written as {f'{name}_id'!r}.")
    return {f"{name}_id": name, **tokens}


def as_batches(
    parts: Iterable[Part], targets: Sequence[Target], where: str
) -> Iterator[pa.RecordBatch]:
    """The first part decides the types that `targets` do not. With no parts there is no row."""
    schema = None
    for copied, rows in parts:
        outputs = several.columns(targets, rows)
        # A class may have any name, and so may the id.
        given = {key + "_id" * (key in outputs): column for key, column in copied.items()}
        columns = given | outputs
        if schema is None:
            types = {key: _settled(column.type) for key, column in columns.items()}
            schema = pa.schema(types)
        if late := [key for key in columns if key not in schema.names]:
            raise _uneven(where, late[0], "is absent at first")
        absent = pa.nulls(len(rows))
        arrays = [_conformed(columns.get(field.name, absent), field, where) for field in schema]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
    if schema is None:
        yield pa.record_batch(several.columns(targets, []))


def _settled(kind: pa.DataType) -> pa.DataType:
    """Text, where no value has shown a type."""
    if pa.types.is_list(kind):
        return pa.list_(_settled(kind.value_type))
    return pa.string() if pa.types.is_null(kind) else kind


def _conformed(column: pa.Array, field: pa.Field, where: str) -> pa.Array:
    """Any id can be written as text, but no text as a number: 007 would lose its zeros."""
    if column.type == field.type or column.null_count == len(column):
        return column if column.type == field.type else pa.nulls(len(column), field.type)
    if field.type not in (pa.string(), _settled(column.type)):
        raise _uneven(where, field.name, f"is {field.type} at first, and {column.type} later")
    return column.cast(field.type)


def _uneven(where: str, key: str, problem: str) -> UsageError:
    return UsageError(
        f"In {where}, {key!r} {problem}, and a table's column has one type throughout. "
        "Make the rows alike, or write JSON Lines."
    )

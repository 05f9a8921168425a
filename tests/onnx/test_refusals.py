"""What cannot be converted, and which differences the exporter's own check lets pass."""

import dataclasses
import types

import pytest

import estkit
from estkit import pipeline
from estkit.data import Column, Kind, Label, Schema
from estkit.pipeline.encoding import Encoding, LabelScale
from estkit.pipeline.exporters.onnx import Onnx
from estkit.pipeline.model import Model
from estkit.pipeline.onnx_graph.comparison import difference, example_rows
from estkit.pipeline.store.directory import Run
from estkit.targets.base import Decision
from tests.pipeline import toys
from tests.stored.test_directories import unpack


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Run.load(unpack("format_1.tar.gz", tmp_path_factory.mktemp("stored")) / "model")


def assert_refused(run, folder, reason):
    checkpoint = estkit.training.best_checkpoint(run.directory)
    with pytest.raises(estkit.UsageError, match=f"{reason}.* Export it with --format saved_model"):
        Onnx().write(Model(run), checkpoint, folder / "onnx")
    assert not list(folder.iterdir())


def test_a_column_with_an_outputs_name(run, tmp_path):
    numbers, *others = run.encoding.encoders
    old = next(iter(numbers.parts))
    numbers = dataclasses.replace(
        numbers,
        parts={"prediction" if name == old else name: n for name, n in numbers.parts.items()},
    )
    columns = tuple(
        dataclasses.replace(column, name="prediction") if column.name == old else column
        for column in run.schema.columns
    )
    features = dataclasses.replace(run.schema, columns=columns).features
    renamed = dataclasses.replace(
        run,
        schema=dataclasses.replace(run.schema, columns=columns),
        encoding=dataclasses.replace(run.encoding, columns=features, encoders=(numbers, *others)),
    )
    assert_refused(renamed, tmp_path, "column 'prediction' has the name of one of the graph's out")


def test_a_family_from_outside_estkit(run, tmp_path):
    settings = dataclasses.replace(run.settings, model=toys.Linear.name)
    assert_refused(dataclasses.replace(run, settings=settings), tmp_path, "'linear' is not one of")


def test_the_example_rows_have_missing_and_unseen_values_and_uneven_lengths(run):
    rows = example_rows(run.encoding)
    for column in run.schema.features:
        values = [row[column.name] for row in rows]
        assert 1 < values.count(None) < len(values) / 2
        if column.kind in (Kind.TOKENS, Kind.NUMERIC_SEQUENCE):
            assert len({len(value) for value in values if value}) > 1
    for name, known in run.encoding.encoders[1].vocabularies.items():
        drawn = {row[name] for row in rows} - {None}
        assert drawn & set(known)
        assert drawn - set(known)


def model_of(task, classes="", **encoding):
    label = Label("y", task, tuple(classes), aligned_with="x" if task == "tagging" else None)
    schema = Schema(1, (Column("x", Kind.TOKENS),), label)
    run = types.SimpleNamespace(encoding=Encoding((), (), **encoding))
    return types.SimpleNamespace(task=pipeline.TASKS[task](schema, Decision()), run=run)


@pytest.mark.parametrize(
    ("task", "classes", "probabilities", "theirs", "ours", "passes"),
    [
        ("binary", "ab", [0.49995, 0.50005], "b", "a", True),
        ("binary", "ab", [0.499, 0.501], "b", "a", False),
        ("multiclass", "abc", [0.4, 0.40001, 0.19999], "b", "a", True),
        ("multiclass", "abc", [0.4, 0.40001, 0.19999], "b", "c", False),
        ("multilabel", "abc", [0.9, 0.90001, 0.1], ["b", "a"], ["a", "b"], True),
        ("multilabel", "abc", [0.8, 0.9, 0.1], ["b", "a"], ["a", "b"], False),
        ("multilabel", "abc", [0.8, 0.9, 0.1], ["b", "a"], ["b"], False),
        ("multilabel", "abc", [0.50001, 0.9, 0.1], ["b", "a"], ["b"], True),
        ("tagging", "abc", [[0.6, 0.4, 0], [0.4, 0.6, 0]], ["a", "a"], ["b", "b"], True),
        ("tagging", "abc", [[0.7, 0.3, 0], [0.4, 0.6, 0]], ["a", "a"], ["b", "b"], False),
    ],
)
def test_labels_may_differ_only_in_a_close_call(task, classes, probabilities, theirs, ours, passes):
    rows = ({"prediction": each, "probabilities": probabilities} for each in (ours, theirs))
    assert difference(model_of(task, classes), *rows) == (None if passes else "prediction")


@pytest.mark.parametrize(("gap", "passes"), [(0.005, True), (0.02, False), (float("nan"), False)])
def test_a_number_may_differ_by_a_share_of_the_labels_spread(gap, passes):
    model = model_of("regression", label_scales=((LabelScale(1e9, 100.0, float64=True),),))
    found = difference(model, {"prediction": 1e9 + gap}, {"prediction": 1e9})
    assert found == (None if passes else "prediction")

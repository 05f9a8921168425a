"""A kind of label from outside the package, through every route."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import estkit
from estkit import data, pipeline
from estkit.pipeline.feed.rows import TypedRows
from estkit.pipeline.holdout.plan import Holdout
from tests.cli.running import run
from tests.onnx.support import exported
from tests.serve.serving import serving
from tests.stored.examples import write
from tests.targets import outside  # noqa: F401  (it adds the kind)

TRIPS = {"walk": ("0h20", 20), "bus": ("1h05", 65), "train": ("3h30", 210)}
ROWS = [{"by": by} for by in TRIPS]
MINUTES = [minutes for _, minutes in TRIPS.values()]


def trips(count):
    ways = [*TRIPS] * (count // 3)
    return [{"by": by, "took": TRIPS[by][0]} for by in ways]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Inferred in a first run, and named in a second that resumes it."""
    folder = tmp_path_factory.mktemp("duration")
    train = write(folder / "train.jsonl", trips(300))
    settings = {"hidden_units": [8], "dropout": 0, "learning_rate": 0.03, "progress": False}
    settings |= {"save_checkpoints_steps": 1000}
    settings |= {"model": "dnn", "refit": False}
    pipeline.train(train, "took", folder / "model", max_steps=5, **settings)
    return pipeline.train(train, ["took"], folder / "model", max_steps=400, task="duration")


@pytest.fixture(scope="module")
def model(result):
    return next(folder for folder in Path(result.export_dir).parents if folder.name == "model")


@pytest.fixture(scope="module")
def onnx(model):
    return exported(model)


def test_it_is_inferred_or_named(tmp_path):
    table = pa.Table.from_pylist(trips(30))
    assert data.infer_schema(table, label="took").label == data.Label("took", "duration")
    assert data.infer_schema(table, label="took", task="multiclass").label.task == "multiclass"
    path = write(tmp_path / "rows.jsonl", trips(30))
    label = run("inspect", data=path, label="took", task="duration").json["label"]
    assert label["task"] == "duration"


def test_a_bad_or_missing_value_is_named_or_skipped(tmp_path):
    path = write(tmp_path / "rows.jsonl", [*trips(30), {"by": "bus", "took": "NA"}])
    with pytest.raises(estkit.UsageError, match=r"line 31.*'NA' is no duration"):
        data.infer_schema(path, label="took")
    assert data.infer_schema(path, data.ReadOptions(skip_unlabelled=True), label="took").rows == 30


def test_it_resumes_and_beats_its_baseline(result):
    assert result.global_step == 400
    assert result.baseline_metrics["prediction/mean"] == pytest.approx(np.mean(MINUTES), abs=2)
    assert result.metrics["average_loss"] < result.baseline_metrics["average_loss"] - 10


def test_the_split_puts_each_of_its_strata_on_both_sides():
    table = pa.table({"x": np.arange(40) / 8, "took": ["0h20"] * 38 + ["3h30"] * 2})
    schema = data.infer_schema(table, label="took")
    with contextlib.closing(TypedRows(table, schema, data.ReadOptions())) as rows:
        for seed in range(5):
            holdout = Holdout.of(table, rows, pipeline.Settings(seed=seed), copies=False)
            assert holdout.held_out[-2:].sum() == 1


def test_every_route_predicts_it(model, result, onnx):
    expected = pytest.approx(MINUTES, rel=0.05)
    with serving(model) as server:
        served = server.predict(*ROWS)
    assert [each["prediction"] if isinstance(each, dict) else each for each in served] == expected
    for path in (model, result.export_dir, onnx):
        assert [each["prediction"] for each in estkit.Predictor(path).predict(ROWS)] == expected
        table = pipeline.predict_table(path, pa.Table.from_pylist(ROWS)).to_pydict()
        assert table["prediction"] == expected
        assert [each[:2] for each in table["duration"]] == ["0h", "1h", "3h"]


def test_evaluate_and_the_report_read_it(model, tmp_path):
    scores = pipeline.evaluate(model, write(tmp_path / "test.jsonl", trips(6)))
    assert scores["label/mean"] == pytest.approx(np.mean(MINUTES))
    estkit.report.write(model, tmp_path / "report.html")
    assert "duration" in (tmp_path / "report.html").read_text()


def test_only_a_schema_for_training_needs_the_class(model, result, onnx):
    program = f"""
import json, estkit, pyarrow
for path in {[str(result.export_dir), str(onnx)]}:
    for rows in {ROWS}, pyarrow.Table.from_pylist({ROWS}):
        print(json.dumps([row["prediction"] for row in estkit.Predictor(path).predict(rows)]))
estkit.data.Schema.load({str(model / "schema.json")!r})
"""
    found = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    predictions = list(map(json.loads, found.stdout.splitlines()))
    assert predictions == [pytest.approx(MINUTES, rel=0.05)] * 4, found.stderr
    assert "'took' has the task 'duration'" in found.stderr

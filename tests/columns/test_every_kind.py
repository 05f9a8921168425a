"""Every kind of column, and one from outside the package, through every route."""

import math
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import columns, data, pipeline
from tests.columns import outside
from tests.onnx.support import bare_run
from tests.routes import numbers
from tests.routes import routes as routes
from tests.stored.examples import write

# For each kind: a value that adds nothing to the label, one that adds 1, and other spellings of it.
VALUES = {
    "number": (0.5, 1200.5, ["1,200.5", " 1200.50"]),
    "category": ("Bern", "Zürich", [" Zu\u0308rich\xa0", "ZÜRICH", "zürICH"]),
    "date": ("2024-01-01T03:00:00Z", "2024-06-15T12:00:00Z", ["15 Jun 2024 21:00 +0900"]),
    "text": ("the tea was cold again", "très good tea at last", ["tre\u0300s good tea at last "]),
    "tokens": (["no"], ["yes", "café"], [[" yes", "cafe\u0301"], "yes café"]),
    "numeric_sequence": ([0.5], [1.5, None, 2.5], ["[1.5, null, 2.5]"]),
    "compass": ("↑", "↙", [" ↙"]),
    "time": ("06:15", "20:30", ["8:30 PM", "20:30:00.0", "\uff12\uff10:30", "8.30p.m."]),
    "set": (
        "wifi",
        "pool,gym,wifi",
        ["Gym, WIFI, pool,gym,new", '{wifi,"pool",gym}', ["gym", "pool", "wifi"]],
    ),
    "weight": ("0.5 kg", "12 kg", [12, "12.0KG"]),
    "took": ("0:05:00", "26:00:30", [93630, "1 days 02:00:30", "P1DT2H30S", "26h 30s"]),
}
# Numbers with a unit, which a graph takes bare.
BARE = {"0.5 kg": 0.5, "12 kg": 12, "0:05:00": 300, "26:00:30": 93630}
KINDS = {name: name for name in VALUES} | {"weight": "number", "took": "number"}
LISTS = ("tokens", "numeric_sequence")
PLAIN = {kind: values[0] for kind, values in VALUES.items()}
every_kind = pytest.mark.parametrize("kind", VALUES)


def examples(count, seed):
    random = np.random.default_rng(seed)
    rows = []
    for flags in random.integers(2, size=(count, len(VALUES))).tolist():
        row = {kind: VALUES[kind][flag] for kind, flag in zip(VALUES, flags, strict=True)}
        if flags[list(VALUES).index("set")]:
            row["set"] = ",".join(random.permutation(row["set"].split(",")))
        rows.append(row | {"label": sum(flags) + random.normal(0, 0.01)})
    return rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained in two runs, the second of which resumes."""
    folder = tmp_path_factory.mktemp("kinds")
    train = write(folder / "train.jsonl", examples(400, seed=0))
    settings = {"model": "dnn", "dropout": 0, "learning_rate": 0.01, "progress": False}
    settings |= {"hidden_units": [64], "ensemble_size": 1, "refit": False}
    settings["missing_values"] = ["n.d.", -999]
    pipeline.train(train, "label", folder / "model", max_steps=25, **settings)
    pipeline.train(train, "label", folder / "model", max_steps=200, **settings)
    return folder / "model"


@pytest.fixture(scope="module")
def graph(model):
    """The SavedModel alone, on one row."""
    loaded = tf.saved_model.load(str(estkit.export.find_export(model)))

    def run(row):
        signature = loaded.signatures["serving_default"]
        feeds = {}
        for key, spec in signature.structured_input_signature[1].items():
            gap = "" if spec.dtype == tf.string else math.nan
            value = [gap if v is None else v for v in row[key] or []] if key in LISTS else row[key]
            value = BARE.get(value, value) if key in ("weight", "took") else value
            feeds[key] = tf.constant([gap if value is None else value], spec.dtype)
        return float(signature(**feeds)["prediction"][0])

    return run


def test_every_kind_is_here_and_is_inferred(model):
    assert {*KINDS.values(), "dates"} == set(columns.KINDS)  # Only a forecast has that.
    schema = data.Schema.load(model / "schema.json")
    assert {column.name: column.kind for column in schema.features} == KINDS


@every_kind
def test_the_model_learns_from_it(routes, kind):
    low, high = numbers(routes["Predictor"]([PLAIN, PLAIN | {kind: VALUES[kind][1]}]))
    assert high - low == pytest.approx(1, abs=0.3)


@every_kind
def test_each_spelling_and_a_gap_get_one_answer_on_every_route(routes, graph, kind):
    _, usual, others = VALUES[kind]
    for value in (usual, *others, None):
        row = PLAIN | {kind: value}
        expected = pytest.approx(graph(PLAIN | {kind: value and usual}), abs=1e-4)
        for name, route in routes.items():
            assert numbers(route([row])) == [expected], (name, value)
        if type(value) is type(usual) and KINDS[kind] == kind:  # The graph's input has one type.
            assert graph(row) == expected, value


def test_a_marker_from_training_is_a_gap_on_every_route(routes, graph):
    singles = [name for name in VALUES if name not in LISTS]
    expected = graph(PLAIN | dict.fromkeys(singles) | {"numeric_sequence": [0.5, None, 1.5]})
    for marker in ("n.d.", -999, "-999.0"):
        row = PLAIN | dict.fromkeys(singles, marker) | {"numeric_sequence": [0.5, marker, 1.5]}
        for name, route in routes.items():
            assert numbers(route([row])) == [pytest.approx(expected, abs=1e-4)], (name, marker)
    row = PLAIN | {name: -999 if KINDS[name] == "number" else "n.d." for name in singles}
    assert graph(row | {"numeric_sequence": [0.5, -999, 1.5]}) == expected


def test_the_onnx_graph_alone_reads_times_sets_cases_and_markers(model, routes, graph):
    export = estkit.Predictor(model.parent / "onnx").export
    row = PLAIN | {"time": "8:05:30", "set": "GYM, new,pool", "category": "ZÜRICH", "number": -999}
    arrays = estkit.Predictor(export).arrays([row | {"date": "2024-01-01"}])
    arrays |= {
        key: np.array([row[key]], arrays[key].dtype)
        for key in ("time", "set", "category", "number")
    }
    found = export._texts.run(lambda feeds: bare_run(export.export_dir, feeds), arrays)
    assert found["prediction"][0] == pytest.approx(graph(row | {"date": "2024-01-01"}), abs=1e-4)


def test_another_unit_is_refused_on_every_route(routes):
    for name, route in routes.items():
        refusal = AssertionError if name == "server" else estkit.UsageError
        with pytest.raises(refusal, match=r"12 lb.* is in .*lb.*column is in .*kg"):
            list(route([PLAIN | {"weight": "12 lb"}]))


@pytest.mark.parametrize("kind", ["number", "date", "time", "took", "numeric_sequence", "compass"])
def test_a_bad_value_is_named_on_every_route(routes, kind):
    for name in routes.keys() - {"server"}:
        with pytest.raises(estkit.UsageError, match=rf"{kind}'.*'soon'"):
            list(routes[name]([PLAIN | {kind: "soon"}]))


def test_evaluate_and_the_report_read_every_kind(model, routes, tmp_path):
    rows = examples(50, seed=1)
    errors = np.subtract(numbers(routes["Predictor"](rows)), [row["label"] for row in rows])
    scores = pipeline.evaluate(model, write(tmp_path / "test.jsonl", rows))
    assert scores["rmse"] == pytest.approx(math.sqrt(np.mean(errors**2)), abs=1e-5)
    estkit.report.write(model, tmp_path / "report.html")
    assert all(kind in (tmp_path / "report.html").read_text() for kind in VALUES)


def test_an_export_needs_no_class_from_outside(model, routes):
    row = PLAIN | {"compass": outside.ARROWS[5]}
    program = (
        f"import estkit; print(estkit.Predictor({str(model.parent / 'onnx')!r}).predict([{row}]))"
    )
    found = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert found.stdout.strip() == str(routes["ONNX"]([row])), found.stderr


def test_trees_learn_from_a_set(tmp_path):
    rows = [
        {"set": row["set"], "label": float("gym" in row["set"]) * 1.5} for row in examples(200, 0)
    ]
    train = write(tmp_path / "train.jsonl", rows)
    pipeline.train(
        train, "label", tmp_path / "model", model="trees", task="regression", progress=False
    )
    found = estkit.Predictor(tmp_path / "model").predict(
        [{"set": "wifi"}, {"set": "gym,wifi,pool"}]
    )
    assert numbers(found)[0] == pytest.approx(0, abs=0.1)
    assert numbers(found)[1] == pytest.approx(1.5, abs=0.1)

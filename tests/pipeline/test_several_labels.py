"""One model of a number, a vector, two classes and a list of classes, on every route."""

import csv

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn import metrics as peer

import estkit
from estkit import UsageError, pipeline, report
from tests.cli.running import run
from tests.serve.serving import serving
from tests.stored.examples import write
from tests.stored.test_directories import assert_close

PRICE = "price <b>€/m²: net"
LABELS = [PRICE, "place", "sold", "tags"]
QUICK = {"model": "dnn", "hidden_units": [16], "ensemble_size": 1, "dropout": 0, "progress": False}
QUICK |= {"refit": False}


def rows(count, seed):
    """Each label follows an input of its own."""
    a, b, c, noise = np.random.default_rng(seed).normal(size=(4, count)).round(3)
    columns = {"a": a, "b": b, "c": c, PRICE: np.exp(5 + a + noise / 5)}
    columns["place"] = np.c_[1000 + 50 * b + 15 * noise, (noise / 4 - b) / 10].tolist()
    columns["sold"] = np.where(c + noise / 3 > 0.5, "won", "lost")
    columns["tags"] = [["x"] * int(each > 0) + ["y"] * int(each > 1) for each in a]
    return pa.table(columns)


TRAIN, TEST = rows(400, 0), rows(300, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tmp_path_factory.mktemp("several") / "model"


@pytest.fixture(scope="module")
def result(model):
    settings = {"quantiles": [0.9, 0.1], "threshold": "auto", "validation_fraction": 0.25}
    settings |= {"learning_rate": 0.03, "save_checkpoints_steps": 100, **QUICK}
    return pipeline.train(TRAIN, LABELS, model, max_steps=200, **settings)


@pytest.fixture(scope="module")
def table(model, result):
    return pipeline.predict_table(model, TEST).to_pydict()


def test_each_label_has_its_own_settings_and_is_learnt(result):
    assert result.loss == {PRICE: "gamma", "place": "squared"}
    assert result.positive_label == {"sold": "won"}
    assert result.threshold.keys() == {"sold", "tags"}
    assert f"{PRICE}: The loss is gamma, with a log link" in result.summary()
    for name in (f"mae/{PRICE}", "rmse/place", "brier_score/sold", "brier_score/tags"):
        assert result.metrics[name] < result.baseline_metrics[name] / 2
    for name in PRICE, "place":  # These 100 rows calibrated them.
        found = [result.metrics[f"coverage_{each}/{name}"] for each in (0.1, 0.9)]
        assert found == pytest.approx([0.1, 0.9], abs=0.011)


def test_the_scores_are_those_of_the_predictions(model, table):
    found = pipeline.evaluate(model, TEST)
    for name in PRICE, "place":
        truth, keys = (
            np.ravel(TEST[name].to_pylist()),
            ("prediction", "quantile_0.1", "quantile_0.9"),
        )
        middle, low, high = (np.ravel(table[f"{name}/{key}"]) for key in keys)
        pairs = (low, 0.1), (high, 0.9)
        expected = {
            "rmse": peer.root_mean_squared_error(truth, middle),
            "median_error": peer.median_absolute_error(truth, middle),
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "pinball_loss": np.mean([peer.mean_pinball_loss(truth, p, alpha=q) for p, q in pairs]),
        }
        assert {key: found[f"{key}/{name}"] for key in expected} == pytest.approx(expected, 1e-3)
        assert (low <= high).all()
        assert 0.65 < expected["coverage"] < 0.92
    is_won = np.array(table["sold/probability_won"]) > found["threshold"]["sold"]
    assert list(is_won) == [each == "won" for each in table["sold/prediction"]]
    assert found["accuracy/sold"] == peer.accuracy_score(TEST["sold"], table["sold/prediction"])


@pytest.mark.slow
def test_every_route_gives_the_same(model, result, table, tmp_path):
    few = TEST.select(["a", "b", "c"])[:5].to_pylist()
    expected = estkit.Predictor(model).predict(few)
    assert [row["place/quantile_0.9"] for row in expected] == table["place/quantile_0.9"][:5]
    with serving(model) as server:
        assert_close(server.predict(*few), expected, 1e-5)
    for kind in "saved_model", "onnx":
        export = pipeline.export(model, tmp_path / kind, format=kind)
        assert_close(estkit.Predictor(export).predict(few), expected, 1e-5)
        assert pipeline.predict_table(export, TEST[:5]).column_names == list(table)
    signature = tf.saved_model.load(result.export_dir).signatures["serving_default"]
    assert signature.structured_outputs.keys() == expected[0].keys()

    path, output = write(tmp_path / "few.jsonl", few), tmp_path / "few.csv"
    run("predict", model_dir=model, data=path, output=output, threshold=0.999999)
    written = list(csv.DictReader(output.read_text().splitlines()))
    assert list(written[0]) == list(table)
    assert {row["sold/prediction"] for row in written} == {"lost"}


@pytest.mark.slow
def test_the_report_has_each_label(model, result, tmp_path):
    labels = report.analyse(model, TRAIN).labels
    leading = {name: each.importance[0].columns[0] for name, each in labels.items()}
    assert leading == {PRICE: "a", "place": "b", "sold": "c", "tags": "a"}
    assert labels["place"].result.metrics["rmse"] == result.metrics["rmse/place"]
    assert len(labels["place"].mistakes[0].truth) == 2
    page = report.write(model, tmp_path / "report.html").read_text()
    assert page.count("The worst mistakes") == len(LABELS)
    assert "<b>€" not in page


@pytest.mark.slow
def test_it_resumes_and_is_warm_started(model, result, tmp_path):
    again = pipeline.train(TRAIN, LABELS, model, positive_label="won", progress=False)
    assert again.export_dir == result.export_dir
    with pytest.raises(UsageError, match=r"--loss: was .*gamma"):
        pipeline.train(TRAIN, LABELS, model, loss="huber")
    settings = {"warm_start_from": model, "max_steps": 1, "refit": False, "progress": False}
    warm = pipeline.train(TEST, None, tmp_path / "warm", learning_rate=1e-6, **settings)
    assert warm.loss == result.loss
    assert warm.metrics["rmse/place"] < warm.baseline_metrics["rmse/place"] / 2
    grown = TEST.set_column(5, "sold", pa.array(["won", "lost", "open"] * 100))
    with pytest.raises(UsageError, match="'sold' has the new classes 'open'"):
        pipeline.train(grown, None, tmp_path / "grown", **settings)
    assert pipeline.evaluate(model, grown)["accuracy/sold"] < 0.67


def tagged():
    words = [np.random.default_rng(n).choice(list("abc"), 1 + n % 4).tolist() for n in range(60)]
    kinds = {"a": "B-X", "b": "B-Y", "c": "O"}
    columns = {"tokens": words, "upper": [[word.upper() for word in row] for row in words]}
    return pa.table(columns | {"entity": [[kinds[word] for word in row] for row in words]})


def test_tags_do_not_mix_with_a_label_of_the_whole_row(tmp_path):
    table = tagged().append_column("size", pa.array(np.arange(60) / 7))
    with pytest.raises(UsageError, match=r"'entity' has a tag for each step .* 'size' does not"):
        pipeline.train(table, ["size", "entity"], tmp_path / "model", ignore=["upper"])


@pytest.mark.slow
def test_two_labels_may_tag_the_same_words(tmp_path):
    table, model = tagged(), tmp_path / "model"
    settings = {"units": [8], "max_steps": 25, "learning_rate": 0.1, "progress": False}
    result = pipeline.train(table, ["upper", "entity"], model, **settings)
    assert result.metrics["accuracy/upper"] == result.metrics["entity_f1/entity"] == 1
    for path in model, pipeline.export(model, tmp_path / "onnx", format="onnx"):
        found = pipeline.predict_table(path, table)
        for name in "upper", "entity":
            assert found[f"{name}/prediction"].to_pylist() == table[name].to_pylist()

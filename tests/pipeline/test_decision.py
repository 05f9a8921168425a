import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn import metrics

import estkit
from estkit import pipeline
from estkit.targets.classification import usual_positive

X, NOISE = np.random.default_rng(0).normal(size=(2, 300))
OUTCOMES = np.where(X + NOISE > 1.2, "fraud", "legit")


@pytest.mark.parametrize(
    ("classes", "counts", "expected"),
    [
        (["0", "1"], [1, 9], "1"),
        (["-1", "1"], [1, 9], "1"),
        (["1", "2"], [9, 1], "1"),
        (["0.0", "1.0"], [1, 9], "1.0"),
        (["FALSE", "TRUE"], [1, 9], "TRUE"),
        (["Yes", "no"], [9, 1], "Yes"),
        (["fraud", "legit"], [1, 9], "fraud"),
        (["ham", "spam"], [9, 1], "spam"),
        (["a", "b"], [5, 5], "b"),
    ],
)
def test_the_positive_class_is_the_affirmative_one_or_the_rarer(classes, counts, expected):
    assert usual_positive(classes, np.array(counts)) == expected


def test_the_threshold_is_chosen_exported_and_may_be_changed(cli, tmp_path):
    path, model = tmp_path / "rows.csv", tmp_path / "model"
    path.write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, OUTCOMES, strict=True)))
    flags = {"train_data": path, "eval_data": path, "model_dir": model, "max_steps": 20}

    def served(export_dir):
        loaded = tf.saved_model.load(export_dir)
        found = loaded.signatures["serving_default"](x=tf.constant(X))
        return found["prediction"].numpy() == b"fraud", found["probabilities"].numpy()[:, 0]

    outcome = cli("train", label="y", threshold="auto", **flags)
    result = outcome.json
    assert result["positive_label"] == "fraud"
    assert "describe the positive class, 'fraud'" in outcome.err
    called, probabilities = served(result["export_dir"])
    np.testing.assert_array_equal(called, probabilities > result["threshold"])
    best = max(metrics.f1_score(OUTCOMES == "fraud", probabilities >= p) for p in probabilities)
    assert result["metrics"]["f1"] == pytest.approx(best)
    again = pipeline.export(model, tmp_path / "exports")
    np.testing.assert_array_equal(served(str(again))[0], called)

    other = round(float(np.median(probabilities)), 4)
    rows = cli("predict", model_dir=model, data=path, threshold=other).lines
    assert [row["prediction"] == "fraud" for row in rows] == list(probabilities > other)
    changed = cli("train", threshold=other, **flags).json
    np.testing.assert_array_equal(served(changed["export_dir"])[0], probabilities > other)
    stored = json.loads(Path(changed["export_dir"], "assets.extra", "decision.json").read_text())
    expected = {"positive_label": "fraud", "threshold": other, "tag_scheme": None}
    assert stored.items() >= {"format_version": 2, **expected}.items()

    refused = cli("train", positive_label="legit", **flags)
    assert refused.code == 2
    assert "--positive_label: was 'fraud', is now 'legit'" in refused.err


def test_positive_label_overrides_and_leaves_the_order_of_the_probabilities(tmp_path):
    rows = pa.table({"x": X, "y": (X > 0).astype(int)})
    result = pipeline.train(
        rows, "y", tmp_path, positive_label=0, model="trees", max_steps=30, progress=False
    )
    assert result.positive_label == 0
    assert pipeline.evaluate(tmp_path, rows[:50])["label/mean"] == pytest.approx(
        np.mean(X[:50] < 0)
    )
    (found,) = estkit.Predictor(tmp_path).predict([{"x": 2.0}])
    assert found["prediction"] == np.argmax(found["probabilities"]) == 1


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [
        (OUTCOMES, {"positive_label": "frauds"}, "not a class of 'y'. Did you mean 'fraud'"),
        (OUTCOMES, {"threshold": 1}, "above 0 and below 1 or auto"),
        (OUTCOMES, {"threshold": "best"}, "above 0 and below 1 or auto"),
        (OUTCOMES, {"threshold": "auto", "validation_fraction": 0}, "needs validation rows"),
        (NOISE, {"threshold": 0.3}, "'y' is a regression label"),
        (["a", "b", "c"] * 100, {"positive_label": "a"}, "multiclass label of 3 classes"),
    ],
)
def test_a_decision_that_means_nothing_is_refused(tmp_path, label, settings, message):
    with pytest.raises(estkit.UsageError, match=message):
        pipeline.train(pa.table({"x": X, "y": label}), "y", tmp_path / "model", **settings)
    assert not (tmp_path / "model").exists()

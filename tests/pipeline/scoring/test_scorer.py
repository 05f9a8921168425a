"""One pass gives every score: in training and after it, of any file, and for a user's own task."""

import json

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn import metrics as peer

import estkit
from estkit import pipeline
from estkit.pipeline import datasets
from estkit.pipeline.feed import rows
from estkit.pipeline.scoring import metrics
from estkit.pipeline.scoring.validation import ScoredRows
from estkit.training.scoreboard import stored_history
from tests.pipeline import toys

QUICK = {"max_steps": 4, "progress": False, "hidden_units": [4]}


@pytest.fixture(autouse=True)
def own_tasks(monkeypatch):
    """For this file alone, since other tests train every task in the table."""
    for task in (ScoredCounts, Chains):
        monkeypatch.setitem(pipeline.TASKS._classes, task.name, task)


def counts(size=60):
    random = np.random.default_rng(0)
    return pa.table({"x": random.normal(size=size), "y": random.poisson(3, size)})


def tagged():
    random = np.random.default_rng(0)
    tags = [random.choice(["B-X", "I-X", "O"], random.integers(1, 6)).tolist() for _ in range(60)]
    return pa.table({"tokens": [[tag.lower() for tag in row] for row in tags], "y": tags})


def test_a_score_in_training_is_the_same_in_the_result(tmp_path):
    result = pipeline.train(tagged(), "y", tmp_path, units=[3], tag_scheme="bio", **QUICK)
    (best,) = (each for each in stored_history(tmp_path) if each["step"] == result.best_step)
    shown = best["metrics"]["validation"]
    assert shown.keys() >= {"entity_f1", "accuracy", "brier_score", "average_loss"}
    assert shown == pytest.approx({name: result.metrics[name] for name in shown}, rel=1e-6)


def test_metrics_cover_all_rows_and_the_stored_sample_keeps_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_SAMPLE_ROWS", 50)
    monkeypatch.setattr(datasets, "_SHARD_BYTES", 5000)
    test = counts(1500)
    result = pipeline.train(counts(), "y", tmp_path, task="regression", eval_data=test, **QUICK)
    truth = test["y"].to_numpy()
    predicted = pipeline.predict_table(tmp_path, test)["prediction"].to_numpy()
    assert result.metrics["mae"] == pytest.approx(peer.mean_absolute_error(truth, predicted))
    assert result.intervals == {}
    stored = ScoredRows.load(tmp_path / "validation.arrow")
    assert len(stored.positions) == 50
    (outcomes,) = stored.outcomes
    np.testing.assert_array_equal(outcomes.truth, truth[stored.positions])
    np.testing.assert_allclose(outcomes.predicted, predicted[stored.positions], rtol=1e-5)


class ScoredCounts(toys.Counts):
    name = "scored_counts"
    selection_metric = "cubed_error"

    def totals(self, outputs, labels):
        errors = np.abs(outputs["prediction"] - labels.values)
        return [metrics.means({"cubed_error": errors**3}, labels.weights)]

    def metrics(self, batch, encoding):
        return {"zeros": tf.compat.v1.metrics.mean(tf.equal(batch.targets, 0))}

    def final_metrics(self, batch):
        return {"unbounded": (tf.constant(np.inf), tf.no_op())}

    def baseline_logits(self, totals, weight, encoding):
        return np.log(totals / weight)

    def outcomes(self, outputs, labels):
        predicted = outputs["prediction"]
        return pipeline.RegressionOutcomes(labels.rows, labels.weights, labels.values, predicted)


def test_a_task_adds_scores_to_those_of_its_head(tmp_path):
    data = counts()
    result = pipeline.train(data, "y", tmp_path, task=ScoredCounts.name, eval_data=data, **QUICK)
    truth = data["y"].to_numpy()
    predicted = pipeline.predict_table(tmp_path, data)["prediction"].to_numpy()
    for found, values in ((result.metrics, predicted), (result.baseline_metrics, truth.mean())):
        errors = np.abs(values - truth)
        expected = errors.mean(), np.mean(errors**3), np.mean(truth == 0)
        assert (found["mae"], found["cubed_error"], found["zeros"]) == pytest.approx(expected, 1e-5)
    low, high = result.intervals["rmse"]
    assert low < result.metrics["rmse"] < high
    stored = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert stored["result"]["metrics"]["unbounded"] is None


class Chains(pipeline.Task):
    name = "chains"
    reads = estkit.data.Task.TAGGING
    label_spec = tf.RaggedTensorSpec([None, None], tf.int64)

    def head(self, encoding, training):
        return estkit.heads.CrfHead(3, sequence_length_mask="mask")

    def outputs(self, predictions, encoding):
        return {"prediction": tf.where(predictions["mask"], predictions["class_ids"][..., 0], -1)}


def test_a_task_of_sequences_may_read_the_mask_that_its_head_serves(tmp_path):
    data = tagged()
    result = pipeline.train(data, "y", tmp_path, task="chains", eval_data=data, units=[3], **QUICK)
    ids = [each for row in pipeline.predict(tmp_path, data) for each in row["prediction"]]
    predicted = [result.classes[each] for each in ids if each >= 0]
    expected = peer.accuracy_score(np.concatenate(data["y"].to_pylist()), predicted)
    assert result.metrics["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize("shift", [0, -25])
def test_the_areas_equal_the_heads_with_ties_and_tiny_probabilities(shift):
    random = np.random.default_rng(0)
    logits = (random.normal(size=300).round(1) + shift).astype(np.float32)
    flags, weights = logits + random.normal(size=300) > shift, random.choice([0.0, 1, 3], 300)
    totals = metrics.areas(flags, 1 / (1 + np.exp(-logits)), weights)
    found = totals.summarise(np.bincount(totals.indices, totals.amounts, totals.size))
    assert found["auc"] == pytest.approx(peer.roc_auc_score(flags, logits, sample_weight=weights))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ops = estkit.heads.auc.areas(*map(tf.constant, (flags, logits, weights)))
        session.run(tf.compat.v1.local_variables_initializer())
        session.run(ops["auc"][1])
        assert found == pytest.approx(session.run({k: value for k, (value, _) in ops.items()}))

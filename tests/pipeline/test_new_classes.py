"""Scoring rows whose class training lacked, against scikit-learn and seqeval."""

import numpy as np
import pyarrow as pa
import pytest
from seqeval import metrics as entities
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import estkit
from estkit import pipeline

X, NOISE = np.random.default_rng(0).normal(size=(2, 120))
QUICK = {"max_steps": 20, "progress": False, "hidden_units": [8]}
QUICK |= {"refit": False}
DNN = {"model": "dnn", "ensemble_size": 1, **QUICK}


def with_labels(labels):
    return pa.table({"x": X, "y": list(labels)})


def predictions(model, rows, classes):
    found = list(pipeline.predict(model, rows))
    probabilities = [[row["probabilities"].get(name, 0) for name in classes] for row in found]
    return [row["prediction"] for row in found], np.array(probabilities)


def test_among_many_classes_each_new_one_is_wrong_in_every_route(tmp_path, caplog):
    known = np.array(["a", "b", "c"])[np.digitize(X + NOISE, [-0.5, 0.5])].tolist()
    truth, model = ["d", "d", "e", *known[3:]], tmp_path / "model"
    path = tmp_path / "rows.csv"
    with_labels(truth).to_pandas().to_csv(path, index=False)
    result = pipeline.train(with_labels(known), "y", model, eval_data=path, **DNN)
    assert "3 of 120 labels in 'y' are of a class that training lacked: 'd', 'e'" in caplog.text
    predicted, probabilities = predictions(model, path, "abcde")
    is_true = np.array(truth)[:, None] == list("abcde")
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
        "brier_score": np.square(probabilities - is_true).sum(1).mean(),
    }
    assert (
        np.array(result.confusion).tolist() == metrics.confusion_matrix(truth, predicted).tolist()
    )
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, 1e-5)
    scores = pipeline.evaluate(model, path)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, 1e-5)
    assert {each[key] for each in (scores, result.metrics) for key in ("loss", "average_loss")} == {
        None
    }
    assert "new_classes" not in (model / "schema.json").read_text()

    own = estkit.report.analyse(model)
    assert [(each.name, each.support) for each in own.class_scores[3:]] == [("d", 2), ("e", 1)]
    other = with_labels(["never", *known[1:]])
    page = estkit.report.write(model, tmp_path / "page.html", other).read_text()
    assert '<th class="text">never</th>' in page
    assert "1 of 120 labels" in page


def test_beside_two_classes_it_is_not_the_positive_one_and_other_spellings_are_refused(tmp_path):
    known = np.where(X + NOISE > 0, "yes", "no").tolist()
    truth = ["maybe"] * 9 + known[9:]
    pipeline.train(with_labels(known), "y", tmp_path, **DNN)
    scores = pipeline.evaluate(tmp_path, with_labels(truth))
    predicted, probabilities = predictions(tmp_path, with_labels(truth), ["yes"])
    is_yes, says_yes = np.equal(truth, "yes"), np.equal(predicted, "yes")
    expected = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "precision": metrics.precision_score(is_yes, says_yes),
        "recall": metrics.recall_score(is_yes, says_yes),
        "auc": metrics.roc_auc_score(is_yes, probabilities),
        "brier_score": metrics.brier_score_loss(is_yes, probabilities),
        "accuracy_baseline": max(truth.count("yes"), truth.count("no")) / 120,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected, 1e-3)
    for labels in (["yes.", *known[1:]], [{"yes": "oui", "no": "non"}[each] for each in known]):
        with pytest.raises(estkit.UsageError, match=r"(?s)unknown label.*--label_map"):
            pipeline.evaluate(tmp_path, with_labels(labels))


def test_among_many_labels_it_is_one_that_was_missed(tmp_path):
    known = [
        ["a"] * (x > 0) + ["b"] * (noise > 0)
        for x, noise in zip(X.tolist(), NOISE.tolist(), strict=True)
    ]
    truth = [[*row, "c"] for row in known[:9]] + known[9:]
    pipeline.train(with_labels(known), "y", tmp_path, **DNN)
    scores = pipeline.evaluate(tmp_path, with_labels(truth))
    predicted, probabilities = predictions(tmp_path, with_labels(truth), "abc")
    true, found = map(MultiLabelBinarizer(classes=list("abc")).fit_transform, (truth, predicted))
    expected = {
        "micro_f1": metrics.f1_score(true, found, average="micro"),
        "macro_f1": metrics.f1_score(true, found, average="macro"),
        "auc": metrics.roc_auc_score(true, probabilities, average="micro"),
    }
    assert scores["average_loss"] is None
    assert {key: scores[key] for key in expected} == pytest.approx(expected, 1e-3)


@pytest.mark.slow
def test_a_new_kind_of_entity_is_a_span_that_was_missed(tmp_path):
    phrases = [[("Ann", "B-PER"), ("Lee", "I-PER")], [("saw", "O")], [("Ann", "B-ORG")] * 2]

    def sentences(picks):
        rows = [[pair for pick in row for pair in phrases[pick]] for row in picks]
        return pa.table({k: [[p[i] for p in row] for row in rows] for i, k in enumerate("xy")})

    picks = np.random.default_rng(0).integers(0, 2, (60, 3))
    pipeline.train(sentences(picks), "y", tmp_path, task="tagging", units=[8], **QUICK)
    picks[:5, 0] = 2
    rows = sentences(picks)
    truth, scores = rows["y"].to_pylist(), pipeline.evaluate(tmp_path, rows)
    predicted = [row["prediction"] for row in pipeline.predict(tmp_path, rows)]
    assert 0 < scores["entity_f1"] == pytest.approx(entities.f1_score(truth, predicted))
    assert scores["accuracy"] == pytest.approx(entities.accuracy_score(truth, predicted))
    assert scores["average_loss"] is None

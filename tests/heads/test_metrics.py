"""The metrics against scikit-learn's, with weights, over several batches."""

import numpy as np
import pytest
import sklearn.metrics
import tensorflow as tf

from estkit import heads
from tests.heads.running import evaluate, session

ROWS = 400


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def weights(rng):
    return rng.uniform(0.1, 3, ROWS).astype(np.float32)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits.astype(np.float64)))


def class_scores(labels, predicted, weights, by_class):
    expected = {}
    options = {"sample_weight": weights, "zero_division": 0}
    each = sklearn.metrics.precision_recall_fscore_support(
        labels, predicted, sample_weight=weights, zero_division=np.nan
    )
    for average in "macro", "micro":
        means = sklearn.metrics.precision_recall_fscore_support(
            labels, predicted, average=average, **options
        )
        for index, name in enumerate(["precision", "recall", "f1"]):
            expected[f"{average}_{name}"] = means[index]
            expected |= {name + suffix: each[index][id_] for suffix, id_ in by_class.items()}
    return expected


def assert_includes(found, expected, tolerance=1e-6):
    close = pytest.approx(expected, abs=tolerance, nan_ok=True)
    assert {key: found[key] for key in expected} == close


def test_binary(rng, weights):
    labels = rng.integers(2, size=ROWS)
    logits = (rng.normal(size=ROWS) + labels - 0.7).astype(np.float32)
    head = heads.BinaryClassHead("w", [0.3], classes_for_class_based_metrics=[0])
    found = evaluate(head, logits[:, None], labels, {"w": weights})

    scores, weighted = sigmoid(logits), {"sample_weight": weights}
    share = np.average(labels, weights=weights)
    expected = class_scores(labels, logits > 0, weights, {"": 1, "/class0": 0}) | {
        "average_loss": sklearn.metrics.log_loss(labels, scores, **weighted),
        "accuracy": sklearn.metrics.accuracy_score(labels, logits > 0, **weighted),
        "accuracy_baseline": max(share, 1 - share),
        "prediction/mean": np.average(scores, weights=weights),
        "f1/positive_threshold_0.3": sklearn.metrics.f1_score(labels, scores > 0.3, **weighted),
        "accuracy/positive_threshold_0.3": sklearn.metrics.accuracy_score(
            labels, scores > 0.3, **weighted
        ),
    }
    assert_includes(found, expected)
    assert_includes(found, {"auc": sklearn.metrics.roc_auc_score(labels, scores, **weighted)}, 5e-5)


@pytest.mark.parametrize(("centre", "spread"), [(-8, 0.5), (-40, 3), (12, 1), (0, 0.01)], ids=str)
def test_auc_ranks_scores_that_crowd_together(rng, centre, spread):
    labels = (rng.random(20_000) < 0.05).astype(np.int64)
    logits = (centre + spread * (rng.normal(size=len(labels)) + labels)).astype(np.float32)
    assert np.ptp(sigmoid(logits)) < 0.005 or centre == 0
    found = evaluate(heads.BinaryClassHead(), logits[:, None], labels)
    assert found["auc"] == pytest.approx(sklearn.metrics.roc_auc_score(labels, logits), abs=2e-5)
    expected = sklearn.metrics.average_precision_score(labels, logits)
    assert found["average_precision"] == pytest.approx(expected, abs=5e-4)


def test_areas_with_ties_and_infinite_logits():
    logits = np.array([[np.inf], [1], [1], [-np.inf]], np.float32)
    found = evaluate(heads.BinaryClassHead(), logits, np.array([1, 1, 0, 0]))
    # Past the first positive, precision along the tie is (1 + t) / (1 + 2t) for t from 0 to 1.
    interpolated = (1 + 1 / 2 + np.log(3) / 4) / 2
    assert_includes(
        found, {"auc": 3.5 / 4, "average_precision": 5 / 6, "auc_precision_recall": interpolated}
    )


def test_multi_class_with_classes_that_are_never_true_or_never_predicted(rng, weights):
    labels = rng.integers(4, size=ROWS)
    logits = (rng.normal(size=(ROWS, 6)) + np.eye(6)[labels]).astype(np.float32)
    logits[:, [3, 5]] -= 9  # Class 3 is never predicted, 4 never true, and 5 neither.
    head = heads.MultiClassHead(
        6, "w", list("abcdef"), classes_for_class_based_metrics=["b", 3], top_k=[1, 3]
    )
    found = evaluate(head, logits, labels, {"w": weights})

    predicted, options = logits.argmax(1), {"sample_weight": weights, "labels": range(6)}
    expected = class_scores(labels, predicted, weights, {"/b": 1, "/d": 3}) | {
        "accuracy": sklearn.metrics.accuracy_score(labels, predicted, sample_weight=weights),
        "top_1_accuracy": sklearn.metrics.top_k_accuracy_score(labels, logits, k=1, **options),
        "top_3_accuracy": sklearn.metrics.top_k_accuracy_score(labels, logits, k=3, **options),
    }
    assert_includes(found, expected)


def test_constant_logits_are_not_always_in_the_top_k():
    found = evaluate(heads.MultiClassHead(4, top_k=2), np.zeros((4, 4), np.float32), np.arange(4))
    assert found["top_2_accuracy"] == 0.5


def test_multi_label(rng, weights):
    labels = (rng.random((ROWS, 4)) < [0.5, 0.2, 0.1, 0]).astype(np.int64)
    logits = (rng.normal(size=(ROWS, 4)) + 2 * labels - [1, 1, 1, 9]).astype(np.float32)
    head = heads.MultiLabelHead(4, "w", classes_for_class_based_metrics=[1])
    found = evaluate(head, logits, labels, {"w": weights})

    assert_includes(found, class_scores(labels, logits > 0, weights, {"/class1": 1}))
    areas = {
        "auc": sklearn.metrics.roc_auc_score(
            labels.ravel(), logits.ravel(), sample_weight=weights.repeat(4)
        ),
        "auc/class1": sklearn.metrics.roc_auc_score(
            labels[:, 1], logits[:, 1], sample_weight=weights
        ),
    }
    assert_includes(found, areas, 5e-5)


@pytest.mark.parametrize(
    ("head", "link"),
    [(heads.RegressionHead(2, "w"), lambda x: x), (heads.PoissonRegressionHead(2, "w"), np.exp)],
    ids=["regression", "poisson"],
)
def test_errors_are_in_the_units_of_the_label(rng, weights, head, link):
    labels, logits = rng.poisson(3, (ROWS, 2)), rng.normal(size=(ROWS, 2)).astype(np.float32)
    found = evaluate(head, logits, labels, {"w": weights})
    expected = {
        "rmse": sklearn.metrics.mean_squared_error(labels, link(logits), sample_weight=weights)
        ** 0.5,
        "mae": sklearn.metrics.mean_absolute_error(labels, link(logits), sample_weight=weights),
    }
    assert_includes(found, expected)


def test_class_weights_change_the_loss_and_no_other_metric():
    logits = np.log(np.array([[0.5, 0.25, 0.25]] * 2, np.float32))
    head = heads.MultiClassHead(3, class_weights={1: 3})
    found = evaluate(head, logits, np.array([0, 1]))
    assert_includes(found, {"average_loss": (np.log(2) + 3 * np.log(4)) / 2, "accuracy": 0.5})


@pytest.mark.parametrize("head", [heads.MultiClassHead, heads.MultiLabelHead])
def test_the_graph_does_not_grow_with_the_classes(head):
    def size(n_classes):
        with tf.Graph().as_default() as graph:
            shape = [None] if head is heads.MultiClassHead else [None, n_classes]
            labels = tf.compat.v1.placeholder(tf.int64, shape)
            logits = tf.compat.v1.placeholder(tf.float32, [None, n_classes])
            spec = head(n_classes).create_estimator_spec({}, "eval", logits, labels)
            assert all(value.shape == [] for value, _ in spec.eval_metric_ops.values())
            assert sum(v.shape.num_elements() for v in tf.compat.v1.local_variables()) < 300_000
            return graph.as_graph_def().ByteSize()

    assert size(10_000) < 1.1 * size(3)


def test_replicas_pool_their_totals():
    logits = np.array([[2], [-1], [2.5], [3]], np.float32)
    labels = np.array([1, 0, 0, 1])  # Each replica alone would see an AUC of 1.

    def metric_ops():
        rows = 2 * tf.distribute.get_replica_context().replica_id_in_sync_group + tf.range(2)
        batch = tf.gather(logits, rows), tf.gather(labels, rows)
        return heads.BinaryClassHead().create_estimator_spec({}, "eval", *batch).eval_metric_ops

    with tf.Graph().as_default():
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        ops = strategy.extended.call_for_each_replica(metric_ops)
        with session(device_count={"CPU": 2}) as started:
            started.run([strategy.experimental_local_results(op) for _, op in ops.values()])
            found = started.run({key: value for key, (value, _) in ops.items()})
    assert_includes(found, {"auc": 3 / 4, "accuracy": 3 / 4, "precision": 2 / 3})


@pytest.mark.parametrize("positive", [0, 1])
def test_binary_with_a_positive_class_and_a_threshold(rng, weights, positive):
    labels = rng.integers(2, size=ROWS)
    logits = (rng.normal(size=ROWS) + labels - 0.7).astype(np.float32)
    head = heads.BinaryClassHead("w", positive_class=positive, decision_threshold=0.3)
    found = evaluate(head, logits[:, None], labels, {"w": weights})

    flags, scores = labels == positive, sigmoid(logits if positive else -logits)
    options = {"sample_weight": weights}
    expected = class_scores(flags, scores > 0.3, weights, {"": 1})
    expected["accuracy"] = sklearn.metrics.accuracy_score(flags, scores > 0.3, **options)
    expected["average_precision"] = sklearn.metrics.average_precision_score(
        flags, scores, **options
    )
    assert_includes(found, expected, 1e-4)


AREAS = {"auc", "auc_precision_recall", "average_precision"}


@pytest.mark.parametrize(
    ("label", "logit", "undefined"),
    [
        (0, -1, AREAS | {"precision", "recall", "f1"}),
        (0, 1, AREAS | {"recall"}),
        (1, -1, {"auc", "precision"}),
        (1, 1, {"auc"}),
    ],
)
def test_with_one_class_just_the_scores_that_divide_by_nothing_are_nan(label, logit, undefined):
    logits, labels = np.full((2, 1), logit, np.float32), np.full(2, label)
    found = evaluate(heads.BinaryClassHead(), logits, labels)
    assert {key for key, value in found.items() if np.isnan(value)} == undefined
    assert found["accuracy"] == (label == (logit > 0))


@pytest.mark.parametrize(
    ("head", "labels"),
    [
        (heads.BinaryClassHead("w", [0.3]), [0, 1]),
        (heads.MultiClassHead(3, "w", top_k=2), [0, 1]),
        (heads.MultiLabelHead(2, "w", classes_for_class_based_metrics=[1]), [[0, 1], [1, 0]]),
        (heads.RegressionHead(1, "w"), [0, 1]),
    ],
)
def test_with_no_weight_no_score_is_defined(head, labels):
    logits = np.ones((2, head.logits_dimension), np.float32)
    found = evaluate(head, logits, np.array(labels), {"w": np.zeros(2)})
    assert "average_loss" in found
    assert not {key for key, value in found.items() if not np.isnan(value)}

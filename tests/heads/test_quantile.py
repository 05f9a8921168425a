"""QuantileHead, against scikit-learn and arithmetic."""

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import mean_pinball_loss

import estkit
from estkit import heads
from tests.heads.running import dynamic, evaluate, run

LEVELS = [0.1, 0.5, 0.9]
RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(size=(40, 3, 2)).astype(np.float32)  # rows, quantiles, steps
LABELS = RANDOM.normal(size=(40, 2)).astype(np.float32)
WEIGHTS = RANDOM.choice([0.0, 1, 3], 40).astype(np.float32)


def pinball(predicted):
    return np.mean(
        [
            mean_pinball_loss(LABELS, predicted[:, index], sample_weight=WEIGHTS, alpha=level)
            for index, level in enumerate(LEVELS)
        ]
    )


def test_each_logit_learns_its_own_quantile_and_the_sorted_ones_are_scored():
    head = heads.QuantileHead(np.float32([0.9, 0.1, 0.5]), 2, weight_column="w", name="y")
    found = evaluate(head, LOGITS.reshape(40, 6), LABELS, {"w": WEIGHTS})
    low, middle, high = np.sort(LOGITS, 1).transpose(1, 0, 2)

    def mean(values):
        return np.average(values.mean(1), weights=WEIGHTS)

    expected = {
        "average_loss": pinball(LOGITS),
        "pinball_loss": pinball(np.sort(LOGITS, 1)),
        "coverage": mean((low <= LABELS) & (high >= LABELS)),
        "coverage_0.1": mean(low >= LABELS),
        "coverage_0.9": mean(high >= LABELS),
        "mae": mean(abs(middle - LABELS)),
    }
    assert {key: found[f"{key}/y"] for key in expected} == pytest.approx(expected, 1e-5)


def test_the_predictions_never_cross():
    found = run(lambda: heads.QuantileHead(LEVELS, 2).predictions(dynamic(LOGITS.reshape(40, 6))))
    stacked = np.stack([found[f"quantile_{level}"] for level in LEVELS], 1)
    np.testing.assert_array_equal(stacked, np.sort(LOGITS, 1))
    np.testing.assert_array_equal(found["predictions"], found["quantile_0.5"])


@pytest.mark.parametrize("quantiles", [[], [0, 0.5], [10, 90], [0.5, 0.5], 0.5, "0.1", [np.nan]])
def test_bad_quantiles_are_refused(quantiles):
    with pytest.raises(estkit.UsageError, match="above 0 and below 1"):
        heads.QuantileHead(quantiles)


def test_it_learns_and_is_served_in_a_multi_head(tmp_path):
    uniform = np.linspace(0, 1, 201, dtype=np.float32)
    head = heads.MultiHead(
        [heads.QuantileHead([0.2, 0.7], name="a"), heads.RegressionHead(name="b")]
    )

    def model_fn(features, labels, mode):
        bias = tf.compat.v1.get_variable("bias", initializer=tf.zeros([3]))
        optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.3)
        return head.create_estimator_spec(features, mode, features["x"] + bias, labels, optimizer)

    def input_fn():
        return {"x": tf.zeros([201, 1])}, dict.fromkeys("ab", tf.constant(uniform))

    def receiver_fn():
        inputs = {"x": tf.compat.v1.placeholder(tf.float32, [None, 1])}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    estimator = tf.estimator.Estimator(model_fn, tmp_path).train(input_fn, steps=100)
    export = estimator.export_saved_model(str(tmp_path / "export"), receiver_fn)
    for signature, prefix in (("predict", "a/"), ("a", ""), ("serving_default", "")):
        (row,) = estkit.Predictor(export, signature=signature).predict([{"x": [0.0]}])
        found = row[f"{prefix}quantile_0.2"] + row[f"{prefix}quantile_0.7"]
        assert found == pytest.approx([0.2, 0.7], abs=0.01)

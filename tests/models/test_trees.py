import lightgbm
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingRegressor

import estkit
from estkit import heads
from estkit.layers.trees import Forest, tree_logits
from estkit.models import boosting
from estkit.models.objective import Objective

v1, columns = tf.compat.v1, tf.feature_column


def table(seed, rows):
    """Numbers with ties, with gaps and without, and ids past LightGBM's first word of bits."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(rows, 4)).astype(np.float32)
    inputs[:, 1], inputs[:, 3] = inputs[:, 1].round(1), random.integers(40, size=rows)
    signal = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + 3 * np.sin(inputs[:, 3])
    inputs[random.random(rows) < 0.2, 0] = np.nan
    return inputs, signal


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([2, 5, 31, 32, 64]), st.sampled_from([1, 3]))
def test_the_ops_give_lightgbms_own_predictions(seed, leaves, classes):
    inputs, signal = table(seed, 600)
    options = {"num_leaves": leaves, "min_data_in_leaf": 2, "max_cat_to_onehot": 99, "verbose": -1}
    if classes > 1:
        options |= {"objective": "multiclass", "num_class": classes}
        signal = np.digitize(signal, [-1, 1])
    peer = lightgbm.train(options, lightgbm.Dataset(inputs, signal, categorical_feature=[3]), 40)
    forest = boosting.with_trees_of(peer.model_to_string(), Forest.constant([0] * classes, leaves))

    new = table(seed + 100, 1500)[0]
    new[:40, 3], new[40:80, 3], new[80:120, 1:] = -1, 77, np.nan
    new[120:160, 2], new[160:200, 0] = np.inf, -np.inf
    for row, (column, threshold) in enumerate(zip(forest.columns, forest.highs, strict=True), 200):
        new[row % 1500, column] = (
            threshold if row % 2 or column == 3 else np.nextafter(threshold, 9)
        )
    new[abs(new) < 1e-30] = 0  # As LightGBM takes them, whose thresholds beside 0 are that small.
    expected = peer.predict(new, raw_score=True).reshape(len(new), classes)
    np.testing.assert_allclose(tree_logits(new, forest, classes), expected, atol=1e-5)
    assert tree_logits(new[:0], forest, classes).shape == (0, classes)


@pytest.mark.parametrize("classes", [3, 9])
def test_the_derivatives_are_those_of_the_weighted_softmax(classes):
    random = np.random.default_rng(0)
    logits, weights = random.normal(size=(4000, classes)), random.uniform(1, 2, 4000)
    labels = random.integers(classes, size=4000)
    head = heads.MultiClassHead(classes, "w")
    found = Objective(head, labels, {"w": weights}, np.ones(4000)).derivatives(logits)
    shares = softmax(logits, 1)
    expected = (shares - np.eye(classes)[labels]) * weights[:, None]
    np.testing.assert_allclose(found.gradients, expected, atol=1e-5)
    curvatures = shares * (1 - shares) * weights[:, None]
    np.testing.assert_allclose(found.curvatures.sum(0), curvatures.sum(0), rtol=0.02)
    np.testing.assert_allclose(found.curvatures, curvatures, atol=1e-5 if classes == 3 else 0.5)


def absolute_head():
    return heads.RegressionHead(loss_fn=lambda labels, logits: abs(labels - logits))


@pytest.mark.parametrize(
    ("head", "best"),
    [
        (heads.RegressionHead(), np.mean),
        (heads.PoissonRegressionHead(), lambda labels: np.log(labels.mean())),
        (absolute_head(), np.median),
    ],
)
def test_the_best_constant_in_any_unit(head, best):
    labels = np.random.default_rng(0).exponential(5000, 501).astype(np.float32)
    found = Objective(head, labels, {}, np.ones(501)).best_constant()
    assert found == pytest.approx([best(labels)], rel=0.01)


def test_beyond_their_memory_the_trees_take_an_even_sample():
    with tf.Graph().as_default(), v1.Session() as session:
        numbers = v1.data.make_one_shot_iterator(
            tf.data.Dataset.range(50_000).batch(999)
        ).get_next()
        wide = tf.cast(numbers, tf.float32)[:, None] + tf.zeros(60)
        batch = boosting.Rows(boosting.keys_of([numbers]), wide, wide[:, :1], numbers, {})
        rows, counts = boosting.gather(session, batch, memory_mb=1)
    assert 0.2 < rows.inputs.nbytes / 2**20 < 0.34
    assert counts.tolist() == [1] * len(counts)
    assert rows.inputs[:, 0].tolist() == rows.labels.tolist()
    assert rows.labels.mean() == pytest.approx(25_000, rel=0.06)


def feeding(features, labels=None, batch=1000, passes=1):
    rows = features if labels is None else (features, labels)
    return lambda: tf.data.Dataset.from_tensor_slices(rows).repeat(passes).batch(batch)


def predicted(estimator, features, key):
    return np.array([row[key] for row in estimator.predict(feeding(features))])


def test_the_regressor_grows_scikit_learns_trees_and_resumes(tmp_path):
    random = np.random.default_rng(0)
    x, weights = random.integers(30, size=(300, 2)), random.uniform(0.5, 2, 300)
    y = 1000 + x[:, 0] * x[:, 1] + random.normal(size=300)
    features, inputs = {"x": x, "w": weights}, [columns.numeric_column("x", 2)]
    stock = {"weight_column": "w", "n_trees": 12, "max_depth": 3, "center_bias": True}
    estimator = tf.estimator.BoostedTreesRegressor(inputs, 3, str(tmp_path), **stock)
    endless = feeding(features, y, batch=100, passes=None)
    assert estimator.train(endless, steps=5).get_variable_value("global_step") == 5
    assert estimator.train(endless).get_variable_value("global_step") == 12
    peer = GradientBoostingRegressor(n_estimators=12).fit(x, y, weights)
    found = predicted(estimator, features, "predictions")[:, 0]
    np.testing.assert_allclose(found, peer.predict(x), rtol=1e-5)


def test_the_classifier_takes_the_stock_columns_and_exports(tmp_path):
    random = np.random.default_rng(0)
    features = {"age": random.uniform(0, 80, 400), "port": random.choice(["a", "b", "c"], 400)}
    labels = np.where(
        features["port"] == "b", "port", np.where(features["age"] < 20, "young", "no")
    )
    inputs = [
        columns.bucketized_column(columns.numeric_column("age"), [10, 20, 60]),
        columns.categorical_column_with_vocabulary_list("port", ["a", "b", "c"]),
    ]
    names = {"n_classes": 3, "label_vocabulary": ["no", "port", "young"]}
    estimator = v1.estimator.BoostedTreesClassifier(inputs, 1, str(tmp_path), n_trees=9, **names)
    estimator.train(feeding(features, labels, 400, None), max_steps=100)
    assert estimator.evaluate(feeding(features, labels))["accuracy"] == 1
    estimator.export_saved_model(str(tmp_path / "export"), estkit.export.raw_receiver_fn(inputs))
    rows = [{"age": 19.9, "port": "new"}, {"age": 20, "port": "a"}, {"age": 5, "port": "b"}]
    answers = estkit.Predictor(tmp_path / "export").predict(rows)
    assert [row["classes"] for row in answers] == [["young"], ["no"], ["port"]]


def test_trees_learn_under_several_heads_and_a_loss_without_curvature():
    x = np.arange(200.0)
    labels = {"size": 5000.0 * (x >= 100), "late": (x >= 150).astype(int)}
    size = heads.RegressionHead(loss_fn=lambda labels, logits: abs(labels - logits), name="size")
    head = heads.MultiHead([size, heads.BinaryClassHead(name="late")])
    estimator = estkit.BoostedTreesEstimator([columns.numeric_column("x")], 1, head, max_depth=2)
    scores = estimator.train(feeding({"x": x}, labels)).evaluate(feeding({"x": x}, labels))
    assert scores["accuracy/late"] == 1
    assert scores["mae/size"] < 25


def test_columns_that_never_vary_give_the_best_constant():
    features, labels = {"x": np.ones(30)}, np.arange(30.0)
    params = {"feature_columns": [columns.numeric_column("x")], "head": heads.RegressionHead()}
    estimator = tf.estimator.Estimator(estkit.trees_model_fn, params=params | {"n_trees": 2})
    estimator.train(feeding(features, labels))
    np.testing.assert_allclose(predicted(estimator, features, "predictions"), 14.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pruning_mode": "pro"}, "Did you mean"),
        ({"quantile_sketch_epsilon": 0}, "between 0 and 1"),
        ({"max_depth": 0}, "max_depth must be 1 or more"),
        ({"l2_regularization": -1}, "l2_regularization must be 0 or more"),
        ({"max_leaves": 65}, "at most 64"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(estkit.UsageError, match=message):
        estkit.BoostedTreesClassifier([columns.numeric_column("x")], 1, **arguments)

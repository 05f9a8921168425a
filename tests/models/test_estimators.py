import inspect
import json

import numpy as np
import pytest
import tensorflow as tf

import estkit
from tests.layers import graphs
from tests.models import make_stock_dnn

fc = tf.feature_column

STEPS = [fc.sequence_numeric_column("steps")]
SEQUENCES = [[1.0, -1, 1], [-1.0], [], [-1.0, 1]]


def sequences():
    return {"steps": tf.ragged.constant(SEQUENCES), "size": tf.constant([3.0, 1, 0, 2])}


def test_a_stock_checkpoint_warm_starts_ours_with_the_same_predictions(tmp_path):
    ours = estkit.DNNClassifier(
        **make_stock_dnn.arguments(),
        config=graphs.run_config(tmp_path),
        warm_start_from=str(make_stock_dnn.CHECKPOINT),
    )
    ours.train(lambda: make_stock_dnn.input_fn().take(0))
    assert ours.get_variable_value("global_step") == 0
    rows = [row["probabilities"] for row in ours.predict(make_stock_dnn.input_fn)]
    np.testing.assert_allclose(
        rows, json.loads(make_stock_dnn.PROBABILITIES.read_text()), atol=1e-5
    )


@pytest.mark.parametrize(
    "name", ["DNNClassifier", "DNNRegressor", "DNNEstimator", "RNNClassifier", "RNNEstimator"]
)
def test_the_constructors_start_as_the_stock_ones(name):
    if not tf.__version__.startswith("2.15."):
        pytest.skip("The stock classes are in TensorFlow 2.15")
    theirs = getattr(tf.estimator.experimental if "RNN" in name else tf.estimator, name)
    wanted = list(inspect.signature(theirs.__init__).parameters)
    assert (
        list(inspect.signature(getattr(estkit, name).__init__).parameters)[: len(wanted)] == wanted
    )


def test_a_wrong_argument_is_refused_at_once():
    with pytest.raises(ValueError, match="Did you mean 'clip_norm'"):
        estkit.DNNEstimator(estkit.heads.RegressionHead(), [2], [], clipnorm=1)
    with pytest.raises(ValueError, match="must not be specified"):
        estkit.RNNClassifier(STEPS, units=[2], rnn_cell_fn=list)


def test_a_regressor_with_linear_columns_alone_finds_the_line(tmp_path):
    regressor = estkit.DNNRegressor(
        [],
        [],
        config=graphs.run_config(tmp_path),
        linear_feature_columns=[fc.numeric_column("x")],
        linear_optimizer="SGD",
        linear_learning_rate=0.3,
    )

    def batch():
        return {"x": tf.constant([-1.0, 1.0])}, tf.constant([-1.0, 3.0])

    regressor.train(batch, steps=40)
    line = [f"linear/linear_model/{name}" for name in ("x/weights", "bias_weights")]
    found = [regressor.get_variable_value(name).item() for name in line]
    np.testing.assert_allclose(found, [2, 1], atol=1e-3)


def test_a_classifier_tags_each_step(tmp_path):
    tagger = estkit.RNNClassifier(
        STEPS,
        [fc.numeric_column("size")],
        units=[4],
        return_sequences=True,
        optimizer="Adam",
        config=graphs.run_config(tmp_path),
        learning_rate=0.1,
    )

    def batch():
        features = sequences()
        return features, tf.cast(features["steps"] > 0, tf.int64).to_tensor(-1)

    rows = next(tagger.train(batch, steps=40).predict(batch, yield_single_examples=False))
    assert rows["sequence_mask"].sum(1).tolist() == [3, 1, 0, 2]
    assert rows["class_ids"][rows["sequence_mask"]].ravel().tolist() == [1, 0, 1, 0, 0, 1]


def keras_cells(mode):
    assert mode in ("train", "eval")
    layers = tf.keras.layers
    return [
        layers.StackedRNNCells([layers.GRUCell(3), layers.LSTMCell(3)]),
        layers.SimpleRNNCell(3),
    ]


def v1_cells():
    cells = tf.compat.v1.nn.rnn_cell
    return cells.MultiRNNCell([cells.LSTMCell(3), cells.GRUCell(3)])


@pytest.mark.parametrize("cell_fn", [keras_cells, pytest.param(v1_cells, marks=pytest.mark.legacy)])
def test_evaluation_finds_what_a_users_cells_learned(cell_fn, tmp_path):
    if cell_fn is v1_cells and hasattr(tf.keras, "ops"):
        pytest.skip("Keras 3 has no v1 cells")
    estimator = estkit.RNNEstimator(
        estkit.heads.RegressionHead(),
        STEPS,
        rnn_cell_fn=cell_fn,
        optimizer="Adam",
        config=graphs.run_config(tmp_path),
        learning_rate=0.05,
    )

    def batch():
        return sequences(), tf.constant([1.0, -1, 0, 0.5])

    assert estimator.train(batch, steps=80).evaluate(batch, steps=1)["average_loss"] < 0.05
    kernels = [name for name in estimator.get_variable_names() if name.endswith("kernel/Adam")]
    assert len(kernels) > 1, "the cells are trained, and not just the logits"

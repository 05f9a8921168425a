"""The real Estimator with a hand-written model_fn, and the errors for what is not there."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from tests.bridge import support
from tests.bridge.programs import line

W = line.expected_w([2], steps=3)
COLUMNS = [tf.feature_column.numeric_column("x")]

without_keras_2 = pytest.mark.skipif(support.HAS_KERAS_2, reason="Keras 2 is installed")


def input_fn():
    return line.batches(2)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    config = tf.estimator.RunConfig(str(tmp_path_factory.mktemp("line")), save_summary_steps=1)
    return tf.estimator.Estimator(line.model_fn, config=config).train(input_fn, steps=3)


def summaries(directory):
    files = Path(directory).glob("events.out.*")
    events = [e for file in files for e in tf.compat.v1.train.summary_iterator(str(file))]
    return {(value.tag, event.step): value for event in events for value in event.summary.value}


def test_trains_predicts_and_exports(trained, tmp_path):
    assert trained.get_variable_value("w") == pytest.approx(W)
    assert next(trained.predict(input_fn))["y"] == pytest.approx(2 * W)

    def receiver_fn():
        features = {"x": tf.compat.v1.placeholder(tf.float32, [None])}
        return tf.estimator.export.ServingInputReceiver(features, features)

    loaded = tf.saved_model.load(trained.export_saved_model(str(tmp_path), receiver_fn))
    served = loaded.signatures["serving_default"](x=tf.constant([5.0]))
    assert served["y"].numpy() == pytest.approx([5 * W])


def test_evaluates_and_writes_summaries_without_needing_tensorboard(trained):
    error = 2 * (3 - W)
    assert trained.evaluate(input_fn, steps=1)["mae"] == pytest.approx(error)
    assert summaries(trained.eval_dir())["mae", 3].simple_value == pytest.approx(error)
    assert tf.estimator.experimental.stop_if_lower_hook(trained, "mae", 100)._should_stop_fn()

    written = summaries(trained.model_dir)
    assert written["loss", 1].simple_value == 36
    assert written["inputs", 1].histo.sum == 2


def test_a_directory_trained_on_2_15_resumes(tmp_path):
    """trained_on_2_15/ is the checkpoint of `programs/line.py DIRECTORY 2` on TensorFlow 2.15.1."""
    directory = shutil.copytree(Path(__file__).parent / "trained_on_2_15", tmp_path / "model")
    estimator = tf.estimator.Estimator(line.model_fn, str(directory))
    estimator.train(input_fn, steps=2)
    assert estimator.get_variable_value("global_step") == 4
    assert estimator.get_variable_value("w") == pytest.approx(line.expected_w([2], steps=4))


@without_keras_2
@pytest.mark.parametrize("api", [tf.estimator, tf.compat.v1.estimator], ids=["v2", "v1"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("DNNClassifier", {"hidden_units": [2], "feature_columns": COLUMNS}),
        ("LinearRegressor", {"feature_columns": COLUMNS}),
        ("DNNLinearCombinedRegressor", {"linear_feature_columns": COLUMNS}),
    ],
)
def test_stock_estimators_say_what_to_install(api, name, arguments, tmp_path):
    with pytest.raises(ImportError, match=r"pip install 'tf-keras==2\.\d+\.\*'"):
        getattr(api, name)(model_dir=str(tmp_path), **arguments).train(input_fn, steps=1)


@without_keras_2
def test_stock_heads_and_v1_layers_say_what_to_install():
    with pytest.raises(ImportError, match=r"estkit\[legacy\]"):
        tf.estimator.RegressionHead().loss([[1.0]], tf.constant([[1.0]]), features={})
    with pytest.raises(AttributeError, match=r"tf.compat.v1.layers.dense needs .*estkit\[legacy\]"):
        _ = tf.compat.v1.layers.dense
    with pytest.raises(AttributeError, match=r"nn.rnn_cell.GRUCell needs .*estkit\[legacy\]"):
        _ = tf.compat.v1.nn.rnn_cell.GRUCell

import shutil

import numpy as np
import pytest
import tensorflow as tf

import estkit
from tests.optimizers import support

v1 = tf.compat.v1

X = np.random.default_rng(0).normal(size=[4, 3, 2]).astype(np.float32)
LABELS = np.array([0, 1, 1, 0])
MODELS = [
    pytest.param(estkit.dnn_model_fn, {"hidden_units": [4], "dropout": 0.1}, id="dnn"),
    pytest.param(estkit.rnn_model_fn, {"units": [4]}, id="rnn"),
]


def uses_xla(model_fn, mode, params):
    with tf.Graph().as_default() as graph:
        model_fn({"x": tf.constant(X)}, tf.constant(LABELS), mode, params)
    return "_XlaMustCompile" in str(graph.as_graph_def())


@pytest.mark.parametrize(("model_fn", "params"), MODELS)
def test_xla_is_used_only_on_request_and_only_in_training(model_fn, params):
    assert not uses_xla(model_fn, "train", params)
    used = [uses_xla(model_fn, m, params | {"compile": True}) for m in ("train", "eval", "infer")]
    assert used == [True, False, False]


@pytest.mark.parametrize(("model_fn", "params"), MODELS)
def test_a_compiled_run_resumes_a_plain_one_to_the_same_checkpoint(model_fn, params, tmp_path):
    def train(name, compile):
        config = support.run_config(model_dir=str(tmp_path / name))
        estimator = tf.estimator.Estimator(model_fn, None, config, params | {"compile": compile})
        estimator.train(lambda: ({"x": tf.constant(X)}, tf.constant(LABELS)), steps=3)
        return support.read_checkpoint(tmp_path / name)

    train("plain", False)
    shutil.copytree(tmp_path / "plain", tmp_path / "compiled")
    support.assert_same(train("compiled", True), train("plain", False), 1e-5)


def test_an_activation_with_a_variable_of_its_own_stays_outside_the_compiled_code():
    def scaled(x):
        return x * v1.get_variable("gain", [])

    assert uses_xla(estkit.dnn_model_fn, "train", {"activation_fn": scaled, "compile": True})


@pytest.mark.parametrize(("model_fn", "params"), MODELS)
def test_a_tensorflow_without_xla_is_refused(model_fn, params, monkeypatch):
    monkeypatch.setattr(tf.test, "is_built_with_xla", lambda: False)
    with pytest.raises(estkit.UsageError, match="built without it"):
        uses_xla(model_fn, "train", params | {"compile": True})


def test_a_cell_object_cannot_be_compiled():
    params = {"rnn_cell_fn": lambda: tf.keras.layers.GRUCell(2), "compile": True}
    with pytest.raises(estkit.UsageError, match="not with a cell object"):
        uses_xla(estkit.rnn_model_fn, "train", params)

import pydoc

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit.models import DNNParams, RNNParams, TrainingParams, estimator_spec


def input_fn():
    return {"x": tf.constant([[[-1.0], [2.0]], [[1.0], [0.5]]])}, tf.constant([0, 1])


@pytest.mark.parametrize(
    ("model_fn", "typed"), [(estkit.dnn_model_fn, DNNParams), (estkit.rnn_model_fn, RNNParams)]
)
def test_typed_params_train_as_their_dict_does(model_fn, typed, tmp_path):
    def trained(name, params):
        config = tf.estimator.RunConfig(str(tmp_path / name), tf_random_seed=0)
        estimator = tf.estimator.Estimator(model_fn, config=config, params=params)
        estimator.train(input_fn, steps=3)
        return {key: estimator.get_variable_value(key) for key in estimator.get_variable_names()}

    given = {"hidden_units": [3], "optimizer": "Adam", "dropout": 0.5, "average_decay": None}
    weights = trained("typed", typed(**given))
    np.testing.assert_equal(weights, trained("dict", given))
    assert any(key.endswith("hiddenlayer_0/bias/Adam") for key in weights)


def test_help_gives_each_key_with_its_default():
    for model_fn, keys in (
        (estkit.dnn_model_fn, estkit.models.DNN_KEYS),
        (estkit.rnn_model_fn, estkit.models.RNN_KEYS),
    ):
        text = pydoc.render_doc(model_fn)
        assert all(f" {key} (default " in text for key in keys)
        assert "average_decay (default 0.999)" in text


def test_the_params_of_another_model_are_refused():
    with pytest.raises(estkit.UsageError, match="dict or DNNParams"):
        DNNParams.of(RNNParams())


@pytest.mark.parametrize(
    ("key", "meant"),
    [("clipnorm", "clip_norm"), ("learning_rat", "learning_rate"), ("optimiser", "optimizer")],
)
def test_estimator_spec_warns_of_a_misspelt_key(key, meant, caplog):
    with tf.Graph().as_default():
        estimator_spec(
            estkit.heads.RegressionHead(),
            features={},
            labels=tf.ones([1, 1]),
            mode="train",
            logits=tf.compat.v1.get_variable("logits", [1, 1]),
            params={key: 1.0},
            config=None,
        )
    assert f"params has {key!r}, which estkit does not read. Did you mean {meant!r}?" in caplog.text


def test_a_model_fns_own_keys_pass_in_silence(caplog):
    own = dict.fromkeys(["batch_size", "learning_rate_decay", "num_classes", "vocab_size"], 1)
    assert TrainingParams.among({**own, "clip_norm": 2}) == TrainingParams(clip_norm=2)
    assert DNNParams.among(own) == DNNParams()
    assert not caplog.text

import pytest
import tensorflow as tf
from tensorflow.python.util import deprecation

import estkit
from estkit.bridge.deprecations import silenced


@pytest.fixture
def warns(caplog):
    @deprecation.deprecated(None, "Use the new one.", warn_once=False)
    def old():
        pass

    def call():
        caplog.clear()
        old()
        return "Use the new one." in caplog.text

    return call


def test_notices_come_back_after_an_error(warns):
    with silenced():
        assert not warns()
    with pytest.raises(ZeroDivisionError), silenced():
        raise ZeroDivisionError
    assert warns()


def test_notices_come_back_after_blocks_that_overlap_as_threads_do(warns):
    first = silenced()
    first.__enter__()
    with silenced():
        first.__exit__(None, None, None)
        assert not warns()
    assert warns()


def test_estkits_own_calls_print_no_notice(tmp_path, caplog, monkeypatch):
    def input_fn(*_):
        features = {"words": [["a"], ["b"]], "x": tf.ones([2, 3, 1])}
        return tf.data.Dataset.from_tensors((features, [0, 1])).repeat(2)

    monkeypatch.setattr(deprecation, "_PRINTED_WARNING", {})
    estimator = tf.estimator.Estimator(estkit.dnn_model_fn, tmp_path, params={"hidden_units": []})
    estkit.training.fit(estimator, input_fn, {"all": input_fn}, max_steps=2, progress=False)
    for mode in ("train", "eval", "infer"):
        with tf.Graph().as_default():
            estkit.rnn_model_fn({"x": tf.ones([2, 3, 1])}, tf.constant([0, 1]), mode)
    with tf.Graph().as_default():
        train_op = estkit.learning.create_train_op(tf.square(tf.Variable(1.0)), "Adagrad")
    estkit.learning.train(train_op, tmp_path / "plain", 1)
    assert "is deprecated" not in caplog.text

    tf.feature_column.numeric_column("x")  # The user's own call still gets its notice.
    assert "is deprecated" in caplog.text

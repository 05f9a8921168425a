"""The real TPUEstimator, with no TPU."""

import pytest
import tensorflow as tf

from tests.bridge import support

v1 = tf.compat.v1
tpu = v1.estimator.tpu


def model_fn(features, labels, mode, params):
    predictions = features["x"] * v1.get_variable("w", initializer=0.0)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tpu.TPUEstimatorSpec(mode, {"y": predictions})
    loss = tf.reduce_mean(tf.square(predictions - labels))
    train_op = v1.train.GradientDescentOptimizer(0.25).minimize(loss, v1.train.get_global_step())
    metrics = (lambda x: {"rows": v1.metrics.mean(tf.size(x))}, [features["x"]])
    return tpu.TPUEstimatorSpec(mode, loss=loss, train_op=train_op, eval_metrics=metrics)


def input_fn(params):
    return tf.data.Dataset.from_tensors(({"x": 1.0}, 4.0)).repeat().batch(params["batch_size"])


def test_trains_evaluates_predicts_and_exports(tmp_path):
    config = tpu.RunConfig(model_dir=str(tmp_path), tpu_config=tpu.TPUConfig(5))
    sizes = {"train_batch_size": 2, "eval_batch_size": 3, "predict_batch_size": 1}
    estimator = tpu.TPUEstimator(model_fn, config=config, use_tpu=False, **sizes)
    # Each step halves the distance to 4.
    results = estimator.train(input_fn, max_steps=2).evaluate(input_fn, steps=1)
    assert results == {"loss": 1, "rows": 3, "global_step": 2}
    assert next(estimator.predict(input_fn)) == {"y": 3}

    def receiver_fn():
        inputs = {"x": v1.placeholder(tf.float32, [None])}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    loaded = tf.saved_model.load(
        estimator.export_saved_model(str(tmp_path), receiver_fn), ["serve"]
    )
    assert loaded.signatures["serving_default"](x=tf.constant([2.0]))["y"].numpy() == [6]


@support.bridged
@pytest.mark.parametrize("arguments", [{}, {"use_tpu": True}], ids=["default", "explicit"])
def test_a_tpu_is_refused_when_the_estimator_is_made(arguments):
    with pytest.raises(NotImplementedError, match=r"needs TensorFlow 2\.15.*Pass use_tpu=False"):
        tpu.TPUEstimator(model_fn, config=tpu.RunConfig(), train_batch_size=8, **arguments)

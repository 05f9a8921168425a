"""Keras layers inside a model_fn."""

import numpy as np
import pytest
import tensorflow as tf

import estkit
from tests.bridge import support

v1 = tf.compat.v1

X = np.float32([[1], [3]])  # The mean is 2, and the variance 1.


def input_fn():
    return tf.data.Dataset.from_tensors((X, X)).repeat()


def by_hand(logits, labels, mode):
    loss = tf.reduce_mean(tf.square(logits - labels))
    train_op = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def by_estimator_spec(logits, labels, mode):
    inputs = {"features": {}, "labels": labels, "mode": mode, "logits": logits}
    head = estkit.heads.RegressionHead()
    return estkit.models.estimator_spec(head, **inputs, params={}, config=None)


def statistics(directory, normalise, finish):
    """After three steps at a momentum of one half."""

    def model_fn(features, labels, mode):
        return finish(normalise(features, mode == "train"), labels, mode)

    estimator = tf.estimator.Estimator(model_fn, str(directory)).train(input_fn, steps=3)
    names = [name for name in estimator.get_variable_names() if name.endswith("moving_mean")]
    return [estimator.get_variable_value(name).item() for name in names]


def keras_2():
    return pytest.importorskip("tf_keras") if support.IS_BRIDGED else tf.keras


def test_layers_keep_their_names_from_one_graph_to_the_next(tmp_path):
    def model_fn(features, labels, mode):
        layers = [tf.keras.layers.Dense(1, kernel_initializer="ones") for _ in range(2)]
        return by_hand(tf.keras.Sequential(layers)(features) + 1, labels, mode)

    before = tf.keras.layers.Dense(1).name
    estimator = tf.estimator.Estimator(model_fn, str(tmp_path)).train(input_fn, steps=1)
    names = [name for name in estimator.get_variable_names() if name != "global_step"]
    assert len(names) == 4
    # Every error is 1, so one step leaves both kernels at 0.6 and both biases at -0.2.
    errors = (0.6 * (0.6 * X - 0.2) - 0.2) + 1 - X
    assert estimator.evaluate(input_fn, steps=1)["loss"] == pytest.approx(np.mean(errors**2))
    assert tf.keras.layers.Dense(1).name not in (before, "dense")


@pytest.mark.parametrize(
    "finish", [by_estimator_spec, pytest.param(by_hand, marks=support.bridged)]
)
def test_batch_normalisation_updates_once_in_each_step(tmp_path, finish):
    def normalise(x, training):
        return tf.keras.layers.BatchNormalization(momentum=0.5)(x, training=training)

    assert statistics(tmp_path, normalise, finish) == [2 * (1 - 0.5**3)]


@pytest.mark.legacy
@pytest.mark.parametrize("form", ["layer", "functional", "tensor_flag", "frozen", "v1"])
def test_keras_2_batch_normalisation_under_estimator_spec(tmp_path, form):
    keras = keras_2()

    def normalise(x, training):
        layer = keras.layers.BatchNormalization(momentum=0.5, trainable=form != "frozen")
        if form == "functional":
            template = keras.Input([1])
            layer = keras.Model(template, layer(template))
        if form == "v1":
            layer = v1.layers.BatchNormalization(momentum=0.5)
        flag = v1.placeholder_with_default(training, []) if form == "tensor_flag" else training
        return layer(x, training=flag) + v1.get_variable("bias", [])

    expected = 0 if form == "frozen" else 2 * (1 - 0.5**3)
    assert statistics(tmp_path, normalise, by_estimator_spec) == [expected]


def test_dropout_draws_a_new_mask_in_each_step(tmp_path):
    masks = []

    def model_fn(features, labels, mode):
        mask = tf.keras.layers.Dropout(0.5)(tf.ones([1, 64]), training=True)
        hook = tf.estimator.LoggingTensorHook([mask], 1, formatter=masks.append)
        spec = by_hand(features * v1.get_variable("w", []) + mask, labels, mode)
        return spec._replace(training_hooks=[hook])

    tf.estimator.Estimator(model_fn, str(tmp_path)).train(input_fn, steps=3)
    assert len({mask.tobytes() for fetched in masks for mask in fetched.values()}) == 3


@pytest.mark.legacy
@pytest.mark.parametrize("collected", [False, True])
def test_an_update_under_a_version_1_condition_is_run_or_refused(tmp_path, collected):
    keras = keras_2()
    layers = v1.layers if collected else keras.layers

    def normalise(x, training):
        flag = v1.placeholder_with_default(training, [])
        return layers.BatchNormalization(momentum=0.5)(x, training=flag)

    v1.disable_control_flow_v2()
    try:
        if collected:
            assert statistics(tmp_path, normalise, by_estimator_spec) == [2 * (1 - 0.5**3)]
        else:
            with pytest.raises(estkit.UsageError, match="updated under a condition"):
                statistics(tmp_path, normalise, by_estimator_spec)
    finally:
        v1.enable_control_flow_v2()


@pytest.mark.parametrize("converted", [False, True])
def test_a_keras_optimizer_in_a_hand_written_train_op_trains_or_is_refused(tmp_path, converted):
    def model_fn(features, labels, mode):
        w = v1.get_variable("w", initializer=0.0, use_resource=True)
        loss = tf.reduce_mean(tf.square(w * features - labels))
        optimizer = tf.keras.optimizers.SGD(0.05)
        if converted:
            optimizer = estkit.optimizers.get_optimizer_instance(optimizer)
        applied = optimizer.apply_gradients([(tf.gradients(loss, w)[0], w)])
        with tf.control_dependencies([applied if converted else loss]):
            train_op = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    estimator = tf.estimator.Estimator(model_fn, str(tmp_path))
    if converted:  # The gradient is -2 * mean(X**2).
        assert estimator.train(input_fn, steps=1).get_variable_value("w") == pytest.approx(0.5)
    else:
        with pytest.raises(estkit.UsageError, match="changes no weights"):
            estimator.train(input_fn, steps=1)

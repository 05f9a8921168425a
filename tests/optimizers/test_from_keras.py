import copy
import sys

import numpy as np
import pytest
import tensorflow as tf

from estkit.optimizers import get_optimizer_instance
from tests.optimizers import support
from tests.optimizers.support import initialize, v1, variable

DECAY = ("ExponentialDecay", 0.1, 2, 0.5)
SHARED = [
    ("SGD", {"learning_rate": 0.1, "clipvalue": 0.5}),
    ("SGD", {"learning_rate": 0.1, "momentum": 0.8, "nesterov": True}),
    ("Adam", {"learning_rate": DECAY, "beta_1": 0.5, "global_clipnorm": 1.0}),
    ("Adagrad", {"learning_rate": 0.3, "initial_accumulator_value": 0.5, "clipnorm": 1.0}),
    ("Adadelta", {"learning_rate": 1.0, "rho": 0.8, "epsilon": 1e-3}),
    ("RMSprop", {"learning_rate": 0.05, "rho": 0.8, "momentum": 0.5, "centered": True}),
    ("Ftrl", {"learning_rate": 0.3, "l1_regularization_strength": 0.1, "beta": 0.2}),
]
START = np.float32([1, -2, 3])


def build(module, name, settings):
    if isinstance(settings["learning_rate"], tuple):
        schedule, *arguments = settings["learning_rate"]
        rate = getattr(keras_of(module).optimizers.schedules, schedule)(*arguments)
        settings = {**settings, "learning_rate": rate}
    return getattr(module, name)(**settings)


def keras_of(module):
    return __import__(module.SGD.__module__.split(".")[0])


def keras_2():
    return tf.keras if tf.__version__.startswith("2.15.") else pytest.importorskip("tf_keras")


def assert_matches_keras(module, name, settings):
    """Five steps of the translation equal five of Keras's own, run eagerly."""
    source = build(module, name, settings)
    with tf.Graph().as_default(), v1.Session(config=support.session_config()) as session:
        w, step = variable("w", START), v1.train.create_global_step()
        update = get_optimizer_instance(source).minimize(tf.nn.l2_loss(w), step)
        initialize(session)
        for _ in range(5):
            session.run(update)
        actual, steps = session.run([w, step])
    expected = tf.Variable(START)
    source.jit_compile = False
    for _ in range(5):
        source.apply_gradients([(expected + 0, expected)])
    assert (steps, int(source.iterations.numpy())) == (5, 5)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"), [*SHARED, ("AdamW", {"learning_rate": 0.1, "weight_decay": 0.3})]
)
def test_matches_keras(name, settings):
    assert_matches_keras(tf.keras.optimizers, name, settings)


@pytest.mark.legacy
@pytest.mark.parametrize(
    ("name", "settings"), [*SHARED, ("SGD", {"learning_rate": 0.1, "decay": 0.5})]
)
def test_matches_legacy_keras(name, settings):
    assert_matches_keras(keras_2().optimizers.legacy, name, settings)


@pytest.mark.legacy
def test_matches_keras_2():
    assert_matches_keras(keras_2().optimizers, *SHARED[2])


def halve(pairs):
    return [(gradient / 2, weights) for gradient, weights in pairs]


def shift(pairs):
    return [(gradient + 1, weights) for gradient, weights in pairs]


@pytest.mark.legacy
def test_two_limits_and_transformers_act_as_in_each_keras_2():
    limits = {"learning_rate": 0.1, "clipnorm": 2.0, "clipvalue": 0.5}
    assert_matches_keras(keras_2().optimizers, "SGD", limits)
    assert_matches_keras(keras_2().optimizers.legacy, "SGD", limits)
    transformed = {"learning_rate": 0.1, "gradient_transformers": [halve, shift]}
    assert_matches_keras(keras_2().optimizers.legacy, "SGD", transformed)


@pytest.mark.skipif(tf.__version__.startswith("2.15."), reason="Keras 2 does not accumulate")
def test_a_schedule_counts_batches_under_accumulation():
    source = build(
        tf.keras.optimizers, "SGD", {"learning_rate": DECAY, "gradient_accumulation_steps": 3}
    )
    with tf.Graph().as_default(), v1.Session(config=support.session_config()) as session:
        w = variable("w", START)
        step = v1.train.create_global_step()
        update = get_optimizer_instance(source).minimize(tf.nn.l2_loss(w), step)
        initialize(session)
        for _ in range(9):
            session.run(update)
        actual = session.run(w)
    expected = tf.Variable(START)
    for _ in range(9):
        source.apply_gradients([(expected + 0, expected)])
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def weights_after_a_change_of_rate(session, source, rate):
    w = variable("w", 0.0)
    update = get_optimizer_instance(source).minimize(w + 0)
    initialize(session)
    for op in (update, rate.assign(0.25), update):
        session.run(op)
    return session.run(w)


def test_the_optimizers_own_rate_is_followed_when_it_is_assigned(session):
    source = tf.keras.optimizers.SGD(1.0)
    rate = source.learning_rate
    rate = rate if isinstance(rate, tf.Variable) else rate.value
    assert weights_after_a_change_of_rate(session, source, rate) == -1.25


@pytest.mark.legacy
def test_a_variable_is_followed_as_the_rate_and_refused_elsewhere(session):
    sgd, rate = keras_2().optimizers.legacy.SGD, tf.Variable(1.0, trainable=False)
    assert weights_after_a_change_of_rate(session, sgd(rate), rate) == -1.25
    with pytest.raises(ValueError, match="cannot follow a variable for 'beta_1'"):
        get_optimizer_instance(keras_2().optimizers.legacy.Adam(beta_1=rate))
    with pytest.raises(ValueError, match="gradient_aggregator"):
        get_optimizer_instance(sgd(gradient_aggregator=halve))


@pytest.mark.legacy
def test_a_rate_in_an_eager_variable_is_read_again_for_each_graph(tmp_path):
    def model_fn(features, mode, params):
        loss = variable("w", 0.0) + 0
        optimizer = get_optimizer_instance(params["optimizer"])
        train_op = optimizer.minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    rate = tf.Variable(1.0)
    params = {"optimizer": keras_2().optimizers.legacy.SGD(rate)}
    estimator = tf.estimator.Estimator(model_fn, str(tmp_path), params=params).train(
        lambda: {"x": 0}, steps=1
    )
    rate.assign(0.25)
    assert estimator.train(lambda: {"x": 0}, steps=1).get_variable_value("w") == -1.25


class Homemade(tf.keras.optimizers.SGD):
    pass


def excluding():
    optimizer = tf.keras.optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (tf.keras.optimizers.Nadam, "Nadam cannot run.*Use one of"),
        (Homemade, "Homemade cannot run"),
        (lambda: tf.keras.optimizers.Adam(amsgrad=True), "amsgrad.*Turn it off"),
        (lambda: tf.keras.optimizers.Adam(use_ema=True), "use_ema.*average_decay"),
        (lambda: tf.keras.optimizers.SGD(weight_decay=0.1), "weight_decay.*AdamW"),
        (excluding, "exclude_from_weight_decay"),
    ],
)
def test_what_cannot_be_translated_is_refused(optimizer, message):
    with pytest.raises(ValueError, match=message):
        get_optimizer_instance(optimizer())


def test_an_instance_in_params_trains_and_a_callable_resumes_it(tmp_path):
    instance = tf.keras.optimizers.Adam(0.05)
    before = instance.get_config()
    estimator = tf.estimator.Estimator(
        support.model_fn, str(tmp_path), support.run_config(), {"optimizer": instance}
    )
    estimator.train(support.input_fn(), steps=5)
    assert (instance.get_config(), int(instance.iterations.numpy())) == (before, 0)
    options = {"optimizer": lambda: tf.keras.optimizers.Adam(0.05), "clip_norm": None}
    with support.trainer(tmp_path, **options) as resumed:
        resumed.train(5)
        actual = support.read_checkpoint(resumed.save())
    with support.trainer(
        tmp_path / "v1", optimizer=v1.train.AdamOptimizer(0.05, epsilon=1e-7)
    ) as run:
        run.train(10)
        support.assert_same(actual, support.read_checkpoint(run.save()), 1e-6)


def test_an_estimator_shares_an_optimizer_in_params_and_copies_the_rest():
    params = {"optimizer": tf.keras.optimizers.Adam(), "units": [4]}
    estimator = tf.estimator.Estimator(support.model_fn, params=params)
    params["units"].append(2)
    with tf.Graph().as_default():
        assert estimator.params == {"optimizer": params["optimizer"], "units": [4]}
    assert sys.modules["tensorflow_estimator.python.estimator.estimator"].copy is copy

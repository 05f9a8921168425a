import types

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit.runtime import single_thread


@pytest.fixture
def call(monkeypatch):
    """Takes so many milliseconds on a made-up clock, and returns its name."""
    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(single_thread, "time", clock)

    def call(name, milliseconds):
        clock.now += milliseconds / 1000
        return name

    return call


@pytest.mark.parametrize(
    ("usual", "single", "kept"),
    [(2, 1, "single"), (2, 2.05, "single"), (2, 3, "usual"), (100, 1, "usual")],
)
def test_the_quicker_is_kept_unless_steps_are_long(usual, single, kept, call):
    step = single_thread.fastest_of(
        lambda: call("usual", usual), lambda: lambda: call("single", single)
    )
    assert {step() for _ in range(300)} == {"usual", *(["single"] if usual < 30 else [])}
    assert {step() for _ in range(50)} == {kept}


@pytest.mark.parametrize("seed", range(20))
def test_a_run_of_short_batches_does_not_win_the_trial_for_the_slower_way(seed, call):
    sizes = iter(np.random.default_rng(seed).lognormal(1, 1, 300))
    step = single_thread.fastest_of(
        lambda: call("usual", next(sizes)), lambda: lambda: call("single", 1.5 * next(sizes))
    )
    assert [step() for _ in range(300)][-1] == "usual"


def test_either_choice_ends_with_the_same_checkpoint(monkeypatch):
    x = np.random.default_rng(0).normal(size=(16, 3)).astype("float32")
    pools = []

    def rows(_):
        return tf.data.Dataset.from_tensors(({"x": x}, x[:, 0] > 0)).repeat()

    def weights(choose):
        def forced(usual, prepare_single):
            pools.append(prepare_single.args[-1])
            return choose(usual, prepare_single)

        def model_fn(features, labels, mode, config):
            shrinking = tf.compat.v1.get_variable("shrinking", initializer=1.0, trainable=False)
            spec = estkit.dnn_model_fn(features, labels, mode, {"hidden_units": [4]}, config)
            # After 40 steps this is a denormal number, unless the thread flushes those.
            return spec._replace(train_op=tf.group(spec.train_op, shrinking.assign(shrinking / 10)))

        monkeypatch.setattr(single_thread, "fastest_of", forced)
        estimator = tf.estimator.Estimator(
            model_fn, config=tf.estimator.RunConfig(tf_random_seed=1)
        )
        estkit.training.fit(estimator, rows, {}, max_steps=40, progress=False)
        return {
            n: estimator.get_variable_value(n).tobytes() for n in estimator.get_variable_names()
        }

    assert weights(lambda usual, _: usual) == weights(lambda _, prepare_single: prepare_single())
    assert pools == [single_thread.POOL] * 2


def test_a_users_own_pools_and_a_gpu_are_left_alone(monkeypatch):
    def config(**fields):
        return tf.estimator.RunConfig(session_config=tf.compat.v1.ConfigProto(**fields))

    assert single_thread.add_pool(config())
    assert not single_thread.add_pool(config(session_inter_op_thread_pool=[{"num_threads": 3}]))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["GPU:0"])
    assert not single_thread.add_pool(config())

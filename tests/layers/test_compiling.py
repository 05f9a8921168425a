import pytest
import tensorflow as tf

import estkit
from estkit import training
from estkit.bridge import planned_steps, xla
from estkit.layers.recurrence import compiling
from estkit.layers.recurrence.cells import Weights
from tests.layers import graphs

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def _any_tensorflow(monkeypatch):
    monkeypatch.setattr(xla, "speeds_up_loops", lambda: True)
    planned_steps.watch_train()


def decide(units, planned, at, batch, length):
    """Whether a GRU compiles at global step `at`, or None if its graph never can."""
    step = v1.train.get_or_create_global_step()
    weights = Weights(*map(tf.zeros, ([8, 3 * units], [units, 3 * units], [2, 3 * units])))
    with planned_steps.planning(lambda: planned):
        decision = compiling.pays(weights, tf.constant(batch), 2, tf.constant(length))
    if decision is None:
        return None
    with graphs.session() as session:
        step.load(at, session)
        return session.run(decision)


@pytest.mark.parametrize(
    ("units", "planned", "at", "batch", "length", "expected"),
    [
        # 30 steps save 0.9 ms, so a second is repaid at step 1,112, and three need 3,334.
        pytest.param(64, None, 1111, 32, 30, False, id="not yet repaid"),
        pytest.param(64, None, 1112, 32, 30, True, id="repaid"),
        pytest.param(64, 3400, 1112, 32, 30, True, id="a long run"),
        pytest.param(64, 3300, 10**6, 32, 30, False, id="a run that would not gain"),
        pytest.param(64, 1000, 10**6, 32, 30, None, id="a short call late in training"),
        pytest.param(64, None, 300, 32, 3000, False, id="one long batch"),
        pytest.param(64, None, 10**6, 27, 30, False, id="the end of an epoch"),
        pytest.param(64, None, 10**6, 32, 3, False, id="few steps"),
        pytest.param(192, 200, 60, 64, 100, True, id="where it saves 18 ms"),
    ],
)
def test_when_a_layer_compiles(units, planned, at, batch, length, expected):
    assert decide(units, planned, at, batch, length) == expected


def test_a_short_call_of_train_builds_no_compiled_code(tmp_path):
    seen = []

    def model_fn(features, labels, mode, config):
        params = {"cell_type": "gru", "units": [2]}
        spec = estkit.rnn_model_fn(features, labels, mode, params, config)
        functions = v1.get_default_graph().as_graph_def().library.function
        compiles = any("_XlaMustCompile" in function.attr for function in functions)
        seen.append((planned_steps.current(), compiles))
        return spec

    def input_fn(*_):
        return tf.data.Dataset.from_tensors(({"x": tf.ones([2, 3, 1])}, [0, 1])).repeat(4)

    estimator = tf.estimator.Estimator(model_fn, tmp_path)
    estimator.train(input_fn, steps=2)
    estimator.train(input_fn, max_steps=5)
    training.fit(estimator, lambda _: input_fn(), {}, max_steps=7, progress=False)
    estimator.train(input_fn)
    assert seen == [(2, False), (3, False), (7, False), (None, True)]
    assert planned_steps.current() is None

import collections

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit.runtime.prepared_runs import PreparedRuns

v1 = tf.compat.v1

Pair = collections.namedtuple("Pair", "first second")


@pytest.fixture
def session():
    with tf.Graph().as_default(), v1.Session() as session:
        yield session


@pytest.fixture
def prepared(session):
    return PreparedRuns(session)


@pytest.fixture
def stock_calls(monkeypatch):
    """The fetches of each call that reached TensorFlow's own `run`."""
    calls, run = [], v1.Session.run

    def recorded(session, fetches, *args, **kwargs):
        calls.append(fetches)
        return run(session, fetches, *args, **kwargs)

    monkeypatch.setattr(v1.Session, "run", recorded)
    return calls


def test_results_are_those_of_the_stock_run(session, prepared, stock_calls):
    number, text, row, op = tf.constant(2.5), tf.constant("é"), tf.range(3), tf.no_op()
    for fetches in [
        number,
        op,
        {"caller": [op, number], object(): {"a": text, "b": (row, number)}, 3: []},
        [number, op, number],
        (op, number),  # The same leaves in another structure.
    ]:
        got = prepared.run(fetches, None, v1.RunOptions(), v1.RunMetadata())
        assert not stock_calls
        assert repr(got) == repr(v1.Session.run(session, fetches))
        stock_calls.clear()


def test_everything_else_is_left_to_the_stock_run(prepared):
    given = v1.placeholder_with_default(1, [], "given")
    variable, sparse = tf.Variable(7), tf.sparse.from_dense([0, 4])
    prepared.run(variable.initializer)
    assert prepared.run(given) == 1
    assert prepared.run(given, {given: 5}) == 5
    assert prepared.run(["given:0", variable, Pair(given, given)]) == [1, 7, Pair(1, 1)]
    assert prepared.run(sparse).values == [4]
    assert prepared.run(v1.get_session_handle(given)).eval() == 1
    assert prepared.run({"none": []}) == {"none": []}
    trace = v1.RunMetadata()
    prepared.run(given, options=v1.RunOptions(trace_level="FULL_TRACE"), run_metadata=trace)
    assert trace.step_stats.dev_stats


def test_each_call_runs_the_graph_once_and_keeps_its_own_arrays(prepared):
    counts = tf.Variable([0, 0])
    prepared.run(counts.initializer)
    step = tf.identity(counts.assign_add([1, 2]))
    results = [prepared.run([step, step.op])[0] for _ in range(3)]
    np.testing.assert_array_equal(results, [[1, 2], [2, 4], [3, 6]])


def test_errors_are_those_of_the_stock_run(session, prepared):
    checked = tf.debugging.check_numerics(v1.placeholder_with_default(np.nan, []), "Bad", "check")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Bad") as caught:
        prepared.run(checked)
    assert caught.value.op is checked.op
    with tf.Graph().as_default():
        stranger = tf.constant(1.0, name="check")
    with pytest.raises(ValueError, match="not an element of this graph"):
        prepared.run(stranger)
    session.close()
    with pytest.raises(RuntimeError, match="closed Session"):
        prepared.run(checked)


def test_hooks_see_every_step_of_a_canned_model(tmp_path, stock_calls):
    seen = []

    class Watch(v1.train.SessionRunHook):
        def begin(self):
            self.rows = v1.get_collection("rows")[0]

        def before_run(self, context):
            return v1.train.SessionRunArgs(self.rows)

        def after_run(self, context, values):
            seen.append(values.results.tolist())

    def model_fn(features, labels, mode, config):
        v1.add_to_collection("rows", features["x"])
        return estkit.dnn_model_fn(features, labels, mode, None, config)

    def input_fn():
        return tf.data.Dataset.from_tensor_slices(({"x": [1.0, 2, 3, 4, 5]}, [0] * 5)).batch(2)

    tf.estimator.Estimator(model_fn, tmp_path).train(input_fn, [Watch()])
    assert seen == [[1, 2], [3, 4], [5]]
    stock_steps = [call for call in stock_calls if isinstance(call, dict) and "caller" in call]
    assert len(stock_steps) <= 1, "only the step that is logged"

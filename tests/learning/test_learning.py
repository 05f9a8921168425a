import json
import runpy
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from estkit import learning
from estkit.bridge import servers
from tests.optimizers import support
from tests.optimizers.support import initialize, v1, variable

SGD = v1.train.GradientDescentOptimizer


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [3, 4]),
        ({"clip_gradient_norm": 3.5}, [3, 3.5]),
        ({"clip_gradient_value": 1}, [1, 1]),
        ({"gradient_multipliers": {"a": 10}, "clip_gradient_norm": 5}, [5, 4]),
    ],
)
def test_the_train_op_multiplies_clips_applies_and_gives_the_loss(session, options, expected):
    a, b = variable("a", 0.0), variable("b", 0.0)
    train_op = learning.create_train_op(
        7 - 3 * a - 4 * b, SGD(1), summarize_gradients=True, **options
    )
    initialize(session)
    summary = v1.Summary.FromString(session.run(v1.summary.merge_all()))
    assert [v.simple_value for v in summary.value if v.tag.endswith("_norm")] == expected
    assert session.run(train_op) == 7
    assert session.run([a, b, v1.train.get_global_step()]) == [*expected, 1]


def test_update_ops_variables_and_step_can_be_chosen(session):
    a, b = variable("a", 0.0), variable("b", 0.0)
    count = variable("count", 0.0, trainable=False)
    v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, count.assign_add(1))
    usual = learning.create_train_op(-a - b, SGD(1))
    bare = learning.create_train_op(-a - b, SGD(1), None, update_ops=[], variables_to_train=[a])
    initialize(session)
    session.run(usual)
    session.run(bare)
    assert session.run([a, b, count, v1.train.get_global_step()]) == [2, 1, 1, 1]


def test_a_nan_loss_raises_before_the_weights_change(session):
    w = variable("w", 1.0)
    train_op = learning.create_train_op(w * np.nan, SGD(1))
    initialize(session)
    with pytest.raises(tf.errors.InvalidArgumentError, match="LossTensor is inf or nan"):
        session.run(train_op)
    assert session.run(w) == 1


def train(logdir, steps, **options):
    """Halves w, from 8, in every step; the loss is w squared."""
    with tf.Graph().as_default():
        w = variable("w", 8.0)
        v1.summary.scalar("weight", w)
        train_op = learning.create_train_op(w * w, SGD(0.25))
        options = {name: make(w) for name, make in options.items()}
        return learning.train(
            train_op,
            logdir,
            number_of_steps=steps,
            session_config=support.session_config(),
            **options,
        )


def test_train_saves_summarises_and_resumes(tmp_path):
    def never(w):
        return lambda session: pytest.fail("init_fn ran on a resumed run")

    assert train(tmp_path, 2) == 16
    assert train(tmp_path, 4, init_fn=never) == 1
    assert train(tmp_path, 4) == 0.25  # Read, with no step left to take.
    assert support.read_checkpoint(tmp_path) == {"w": 0.5, "global_step": 4}
    v1.summary.FileWriterCache.clear()
    events = [e for path in tmp_path.glob("events.*") for e in v1.train.summary_iterator(str(path))]
    assert "weight" in {value.tag for event in events for value in event.summary.value}


def test_train_takes_init_op_init_fn_and_saver(tmp_path):
    def init_fn(w):
        assign = w.assign(3.0)
        return lambda session: session.run(assign)

    def init_op(w):
        return tf.group(w.assign(5.0), v1.train.get_global_step().initializer)

    assert train(None, 1, init_fn=init_fn) == 9
    assert train(tmp_path, 1, init_op=init_op, saver=lambda w: v1.train.Saver({"mine": w})) == 25
    assert support.read_checkpoint(tmp_path) == {"mine": 2.5}
    with pytest.raises(RuntimeError, match="not initialized"):
        train(None, 1, init_op=lambda w: None)


def test_train_ends_with_its_input(session, tmp_path):
    x = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices([1.0, 2.0])).get_next()
    v1.summary.scalar("x", x)  # Which must not take a batch away from training.
    assert learning.train(learning.create_train_op(x * variable("w", 0.0), SGD(1)), tmp_path) == -2
    assert support.read_checkpoint(tmp_path) == {"w": -3, "global_step": 2}


def test_train_traces_every_nth_step(tmp_path):
    train(tmp_path, 5, trace_every_n_steps=lambda w: 2)
    paths = sorted(tmp_path.glob("tf_trace-*"))
    assert [path.name for path in paths] == [f"tf_trace-{step}.json" for step in (1, 3, 5)]
    events = json.loads(paths[0].read_text())["traceEvents"]
    assert any("ApplyGradientDescent" in event["name"] for event in events)


def test_a_finished_run_changes_nothing_to_read_its_loss(tmp_path):
    for expected_loss in (64, 16):
        with tf.Graph().as_default():
            w, calls = variable("w", 8.0), variable("calls", 0.0)
            train_op = learning.create_train_op(w * w, SGD(0.25), update_ops=[calls.assign_add(1)])
            assert learning.train(train_op, tmp_path, 1) == expected_loss
        assert support.read_checkpoint(tmp_path) == {"w": 4, "calls": 1, "global_step": 1}


def test_a_worker_waits_for_its_startup_delay(session, monkeypatch):
    with servers.confining():
        server = v1.train.Server({"local": ["127.0.0.1:0"]})
    train_op = learning.create_train_op(tf.square(variable("w", 8.0)), SGD(0.25))
    with v1.Session(server.target) as chief:
        chief.run(v1.global_variables_initializer())
        chief_losses = []
        clock = types.SimpleNamespace(sleep=lambda _: chief_losses.append(chief.run(train_op)))
        monkeypatch.setattr("estkit.learning.loop.time", clock)
        options = {"master": server.target, "is_chief": False, "startup_delay_steps": 2}
        assert learning.train(train_op, None, 3, **options) == 4
    assert chief_losses == [64, 16]


def test_multiply_gradients_checks_its_arguments(session):
    w = variable("w", 1.0)
    with pytest.raises(ValueError, match="list of pairs"):
        learning.multiply_gradients((tf.ones([]), w), {"w": 2})
    assert learning.multiply_gradients([(None, w)], {"w": 2})[0][0] is None


def test_mistakes_are_explained(session):
    loss = tf.square(variable("w", 1.0))
    with pytest.raises(ValueError, match="not both"):
        learning.create_train_op(loss, SGD(1), clip_gradient_norm=1, clip_gradient_value=1)
    with pytest.raises(ValueError, match="number_of_steps must be"):
        learning.train(loss, None, 0)
    with pytest.raises(ValueError, match="Cannot provide saver"):
        learning.train(loss, None, saver=v1.train.Saver())
    with pytest.raises(ValueError, match="Cannot provide trace_every_n_steps"):
        learning.train(loss, None, trace_every_n_steps=1)


def test_the_actor_critic_example_learns(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/actor_critic.py"), run_name="__main__")
    rewards = json.loads(capsys.readouterr().out)
    assert rewards["first_reward"] < 0.5
    assert rewards["last_reward"] > 0.9

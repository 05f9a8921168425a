import itertools

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import extenders
from estkit.optimizers.wrapper import PendingUpdate
from tests.optimizers import support
from tests.optimizers.support import SHADOW, initialize, v1, variable

SGD = v1.train.GradientDescentOptimizer


def test_clipping_happens_in_apply_gradients(session):
    w = variable("w", 1.0)
    optimizer = extenders.clip_gradients_by_norm(SGD(1.0), clip_norm=3)
    pairs = optimizer.compute_gradients(-5 * w)
    update = optimizer.apply_gradients(pairs)
    initialize(session)
    assert session.run(pairs[0][0]) == -5
    session.run(update)
    assert session.run(w) == 4
    assert optimizer.get_name() == "ClipByNormGradientDescent"


@pytest.mark.parametrize(
    ("extend", "expected"),
    [
        (lambda o: extenders.clip_gradients_by_norm(o, 1), [0.6, 0.8]),
        (lambda o: extenders.clip_gradients_by_norm(o, 6), [3, 4]),
        (lambda o: extenders.clip_each_gradient_by_norm(o, 3.5), [3, 3.5]),
        (lambda o: extenders.clip_gradients_by_value(o, -2, 1), [2, 2]),
        (lambda o: extenders.multiply_gradients(o, {"b": 10}), [3, 40]),
        # The outer transform acts first.
        (
            lambda o: extenders.multiply_gradients(
                extenders.clip_gradients_by_value(o, -5, 5), {"b": 10}
            ),
            [3, 5],
        ),
    ],
)
def test_gradients_3_and_4(session, extend, expected):
    a, b, _ = (variable(name, 0.0) for name in ("a", "b", "unused"))
    update = extend(SGD(1.0)).minimize(-3 * a - 4 * b)
    initialize(session)
    session.run(update)
    np.testing.assert_allclose(session.run([a, b]), expected, 1e-6)


def test_a_wrapper_shows_the_slots_of_what_it_wraps(session):
    w, inner = variable("w", 1.0), v1.train.MomentumOptimizer(1.0, 0.5)
    optimizer = extenders.check_gradients(inner, "skip")
    optimizer.minimize(w * w)
    assert optimizer.optimizer is inner
    assert optimizer.get_slot_names() == ["momentum"]
    assert optimizer.get_slot(w, "momentum") is inner.variables()[0] is optimizer.variables()[0]
    with pytest.raises(ValueError, match="No gradients provided"):
        optimizer.apply_gradients([(None, w)])


WRAPPERS = {
    "accumulate": lambda o: extenders.accumulate_gradients(o, 2),
    "skip": lambda o: extenders.check_gradients(o, "skip"),
    "clip": lambda o: extenders.clip_gradients_by_norm(o, 3),
    "average": lambda o: estkit.MovingAverageOptimizer(o, 0.5),
}


@pytest.mark.parametrize("order", list(itertools.permutations(WRAPPERS))[::3], ids="-".join)
def test_nesting_order_does_not_matter(optimized_session, order):
    session = optimized_session
    optimizer = SGD(1.0)
    for name in order:
        optimizer = WRAPPERS[name](optimizer)
    w, gradient = (
        variable("w", 0.0, use_resource=order[0] != "clip"),
        v1.placeholder(tf.float32, []),
    )
    step = v1.train.create_global_step()
    update = optimizer.minimize(-gradient * w, step)
    initialize(session)
    for value in (-4, 8, 1, np.inf, 9, 1):  # Means of 2, infinity and 5, which is clipped to 3.
        session.run(update, {gradient: value})
    state = session.run({v.op.name: v for v in v1.global_variables()})
    assert state == {"w": 5, "w" + SHADOW: 3, "global_step": 3, "skipped_steps": 1}


def test_a_multiplier_is_a_learning_rate_under_sgd(tmp_path):
    names = ("embedding_weights", "hidden/kernel", "logits/kernel", "linear/bias")
    weights = []
    for options in (
        {"learning_rate": 1.0},
        {"learning_rate": 0.001, "gradient_multipliers": dict.fromkeys(names, 1000)},
    ):
        with support.trainer(tmp_path, optimizer="SGD", clip_norm=None, parts=2, **options) as run:
            run.train(2)
            weights.append(run.weights())
    support.assert_same(*weights, 1e-5)


def test_accumulating_4_batches_equals_one_4_times_as_large(tmp_path):
    options = {"optimizer": "AdamW", "learning_rate": 0.1, "clip_norm": 0.3, "rows": 40_000}
    large = [support.batch(step, 32) for step in range(3)]
    with support.trainer(tmp_path / "small", accumulate_steps=4, **options) as run:
        for data, start in itertools.product(large, range(0, 32, 8)):
            run.step(tf.nest.map_structure(lambda column, i=start: column[i : i + 8], data))
        accumulated = support.read_checkpoint(run.save())
    with support.trainer(tmp_path / "large", **options) as run:
        for data in large:
            run.step(data)
        support.assert_same(accumulated, support.read_checkpoint(run.save()), 1e-5)
    assert accumulated["global_step"] == 3


def poisoned_at_step_3(features, labels, mode, params, config):
    @tf.custom_gradient
    def poison(x):
        is_third = tf.equal(v1.train.get_global_step(), 2)
        return tf.identity(x), lambda gradient: gradient * tf.where(is_third, np.inf, 1.0)

    def custom_getter(getter, name, *args, **kwargs):
        value = getter(name, *args, **kwargs)
        return poison(value.read_value()) if name == "hidden/kernel" else value

    with v1.variable_scope("", custom_getter=custom_getter):
        return support.model_fn(features, labels, mode, params, config)


def test_an_infinite_gradient_stops_training_and_can_then_be_skipped(tmp_path):
    def train(steps, **params):
        config = support.run_config(save_checkpoints_steps=1)
        params = {"optimizer": "Adam", **params}
        estimator = tf.estimator.Estimator(poisoned_at_step_3, str(tmp_path), config, params)
        estimator.train(support.input_fn(), max_steps=steps)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Variables:\] \[hidden/kernel\]"):
        train(5)
    intact = support.read_checkpoint(tmp_path)
    assert intact["global_step"] == 2
    train(5, nonfinite="skip")
    skipped = support.read_checkpoint(tmp_path / "model.ckpt-3")
    support.assert_same(skipped, {**intact, "global_step": 3, "skipped_steps": 1})
    final = support.read_checkpoint(tmp_path)
    assert (final["global_step"], final["skipped_steps"]) == (5, 1)
    assert all(np.isfinite(value).all() for value in final.values())
    assert not np.array_equal(final["hidden/kernel"], intact["hidden/kernel"])


@pytest.mark.parametrize("policy", ["stop", "skip"])
def test_a_nan_input_changes_nothing_in_memory(tmp_path, policy):
    features, labels = support.batch(0)
    features["x"][0, 0] = np.nan
    with support.trainer(tmp_path, optimizer="Adam", nonfinite=policy) as run:
        run.train(2)
        before = support.read_checkpoint(run.save())
        if policy == "stop":
            with pytest.raises(tf.errors.InvalidArgumentError, match="infinite or NaN gradient"):
                run.step((features, labels))
        else:
            assert run.step((features, labels)) == np.inf  # Estimator would stop at NaN.
            before.update(global_step=3, skipped_steps=1)
        support.assert_same(support.read_checkpoint(run.save()), before)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"nonfinite": "skipp"}, "Did you mean 'skip'"),
        ({"accumulate_steps": 0}, "accumulate_steps must be"),
        ({"accumulate_steps": 2.5}, "accumulate_steps must be"),
        ({"clip_norm": -1}, "clip_norm must be"),
        ({"clip_value": 0}, "clip_value must be"),
        ({"average_decay": 1.5}, "average_decay must be"),
        ({"gradient_multipliers": {"hiden/kernel": 2}}, "Did you mean 'hidden/kernel'"),
    ],
)
def test_mistakes_in_params_are_explained(tmp_path, params, message):
    with pytest.raises(ValueError, match=message), support.trainer(tmp_path, **params):
        pass


@pytest.mark.parametrize("merged", [True, False], ids=["clipped", "only averaged"])
def test_repeated_rows_are_summed_exactly_once(session, merged):
    table = v1.get_variable("table", initializer=tf.zeros([3, 2]), use_resource=True)
    adagrad = v1.train.AdagradOptimizer(1.0, initial_accumulator_value=7.0)
    wrap = extenders.clip_gradients_by_norm if merged else estkit.MovingAverageOptimizer
    rows = v1.placeholder(tf.int32, [None])
    update = wrap(adagrad, 100.0 if merged else 0.5).minimize(tf.reduce_sum(tf.gather(table, rows)))
    assert [op.type for op in session.graph.get_operations()].count("Unique") == 1
    session.run(v1.global_variables_initializer())
    session.run(update, {rows: [1, 1, 1]})
    np.testing.assert_allclose(session.run(table)[:, 0], [0, -3 / np.sqrt(7 + 3**2), 0])


class Sign(estkit.optimizers.DelegatingOptimizer):
    """A wrapper as users wrote it for the first release."""

    def update(self, pairs, remainder: PendingUpdate):
        return remainder.apply([(tf.sign(gradient), weight) for gradient, weight in pairs])


def test_a_users_own_wrapper_acts_inside_ours(session):
    w = variable("w", [3.0, -4.0])
    optimizer = Sign(v1.train.GradientDescentOptimizer(0.5), "Sign")
    update = extenders.clip_gradients_by_norm(optimizer, 0.1).minimize(tf.nn.l2_loss(w))
    initialize(session)
    session.run(update)
    assert session.run(w).tolist() == [2.5, -3.5]


def test_the_wrapped_optimizer_keeps_its_methods_and_gets_its_state(session):
    seen = []

    class Watched(v1.train.AdagradOptimizer):
        def _prepare(self):
            seen.extend(name for name, value in vars(self).items() if callable(value))
            super()._prepare()

    inner, w = Watched(0.1), variable("w", [1.0, 2.0])
    extenders.clip_gradients_by_norm(inner, 1.0).minimize(tf.gather(w, 0))
    assert not seen
    assert inner.get_slot(w, "accumulator").shape == [2]

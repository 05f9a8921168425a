import copy

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import optimizers, schedules
from estkit.optimizers import get_optimizer_instance
from tests.optimizers.support import initialize, v1, variable

RATE = 0.1
RANDOM = np.random.default_rng(0)
START = RANDOM.normal(size=(5, 3))
GRADIENTS = RANDOM.normal(size=(20, 5, 3))
ROWS = RANDOM.integers(0, 5, (20, 5))


def momentum(w, g, state, step):
    state[0] = 0.9 * state[0] + g
    return w - RATE * state[0]


def adam(w, g, state, step, weight_decay=0.0):
    state[0] = 0.9 * state[0] + 0.1 * g
    state[1] = 0.999 * state[1] + 0.001 * g**2
    rate = RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    return w * (1 - RATE * weight_decay) - rate * state[0] / (np.sqrt(state[1]) + 1e-8)


def adamw(*arguments):
    return adam(*arguments, weight_decay=0.01)


def muon(w, g, state, step):
    state[0] = 0.95 * state[0] + g
    left, singular, right = np.linalg.svd(g + 0.95 * state[0], full_matrices=False)
    singular /= np.linalg.norm(singular)
    for _ in range(5):
        singular = 3.4445 * singular - 4.7750 * singular**3 + 2.0315 * singular**5
    return w * (1 - RATE * 0.01) - RATE * 0.2 * np.sqrt(max(w.shape)) * (left * singular) @ right


def rmsprop_applier(w, g, state, step):
    g = g * min(1, 3 / np.linalg.norm(g))
    state[0] = 0.9 * (state[0] + 1) + 0.1 * g**2 - 1  # Stored less 1, since it starts at 1.
    state[1] = 0.5 * state[1] + RATE * g / np.sqrt(state[0] + 1 + 1e-10)
    return w - state[1]


def reference(rule, sparse, lazy=True):
    weights, state = START.copy(), np.zeros((2, 5, 3))
    for step, (gradient, rows) in enumerate(zip(GRADIENTS, ROWS, strict=True), 1):
        if sparse:
            values, gradient = gradient, np.zeros((5, 3))
            np.add.at(gradient, rows, values)
        touched = np.unique(rows) if sparse and lazy else np.arange(5)
        moments = state[:, touched]
        weights[touched] = rule(weights[touched], gradient[touched], moments, step)
        state[:, touched] = moments
    return weights


def follow(session, apply, name, sparse, **options):
    weights = variable(name, START, **options)
    values, rows = v1.placeholder(tf.float32, (5, 3)), v1.placeholder(tf.int64, [5])
    update = apply(
        tf.IndexedSlices(values, rows, tf.constant([5, 3])) if sparse else values, weights
    )
    initialize(session)
    for gradient, step_rows in zip(GRADIENTS, ROWS, strict=True):
        session.run(update, {values: gradient, rows: step_rows})
    return session.run(weights)


@pytest.mark.parametrize("use_resource", [True, False])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("name", "variable_name", "rule"),
    [
        ("Momentum", "w", momentum),
        ("LazyAdam", "w", adam),
        ("AdamW", "w", adamw),
        ("Muon", "rnn/recurrent_kernel", muon),
        ("Muon", "embedding_weights", adamw),
        ("Muon", "dnn/logits/kernel", adamw),
    ],
)
def test_follows_numpy(session, name, variable_name, rule, sparse, use_resource):
    def apply(gradient, weights):
        return get_optimizer_instance(name, RATE).apply_gradients([(gradient, weights)])

    actual = follow(session, apply, variable_name, sparse, use_resource=use_resource)
    np.testing.assert_allclose(actual, reference(rule, sparse, lazy=rule is not muon), atol=5e-5)


def test_muon_takes_wide_matrices_and_the_parts_of_partitioned_ones(session):
    start = np.concatenate([START.T, START.T])
    kernel = variable("hidden/kernel", start, partitioner=v1.fixed_size_partitioner(2))
    gradient = tf.constant(GRADIENTS[0].T, tf.float32)
    update = optimizers.MuonOptimizer(RATE).apply_gradients([(gradient, part) for part in kernel])
    initialize(session)
    session.run(update)
    expected = muon(START.T, GRADIENTS[0].T, np.zeros((1, 3, 5)), 1)
    np.testing.assert_allclose(session.run(list(kernel)), [expected, expected], atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_rmsprop_applier_follows_numpy(session, sparse):
    applier = estkit.RMSPropApplier(RATE, momentum=0.5, clip_norm=3.0)
    actual = follow(session, lambda g, w: applier.apply_gradients([w], [g]), "w", sparse)
    np.testing.assert_allclose(actual, reference(rmsprop_applier, sparse), atol=1e-5)


def test_rmsprop_applier_shares_its_slots(session):
    w, idle, rate = variable("w", [1.0]), variable("idle", [1.0]), v1.placeholder(tf.float32, [])
    applier = estkit.RMSPropApplier(rate, decay=0.5)
    updates = [applier.apply_gradients([w, idle], [tf.constant([g]), None]) for g in (3.0, 5.0)]
    slots = [applier.get_slot(w, "rms"), applier.get_slot(w, "momentum")]
    initialize(session)
    assert session.run(slots) == [1, 0]
    for update in updates:
        session.run(update, {rate: 1.0})
    assert session.run(slots[0]) == ((1 + 9) / 2 + 25) / 2
    with pytest.raises(ValueError, match="2 variables but accum_grad_list has 1"):
        applier.apply_gradients([w, idle], [None])


def test_names_instances_and_callables():
    kinds = {
        "adagrad": v1.train.AdagradOptimizer,
        "ADAM": v1.train.AdamOptimizer,
        "Ftrl": v1.train.FtrlOptimizer,
        "rmsprop": v1.train.RMSPropOptimizer,
        "sgd": v1.train.GradientDescentOptimizer,
    }
    assert {name: type(get_optimizer_instance(name)) for name in kinds} == kinds
    instance = v1.train.AdamOptimizer()
    assert get_optimizer_instance(instance) is instance
    assert get_optimizer_instance(lambda: instance) is instance
    assert type(get_optimizer_instance(v1.train.AdamOptimizer)) is v1.train.AdamOptimizer


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Adamm"], "Unsupported optimizer name: 'Adamm'. Did you mean 'Adam'"),
        ([3], "not an Optimizer instance"),
        ([lambda: None], "not an Optimizer instance"),
        ([v1.train.MomentumOptimizer], "called with no arguments"),
        (["SGD", -1], "learning_rate must be"),
        (["SGD", "0.1"], "learning_rate must be"),
        (["SGD", 0.1, 0.01], "SGD has no weight_decay"),
        (["AdamW", 0.1, -1], "weight_decay must be"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        get_optimizer_instance(*arguments)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (schedules.Warmup(2.0, 4), [0.5, 1, 1.5, 2, 2]),
        (schedules.Cosine(2.0, 3), [2, 1.5, 0.5, 0, 0]),
        (schedules.Cosine(2.0, 2, final_fraction=0.5), [2, 1.5, 1, 1, 1]),
        (schedules.Warmup(schedules.Cosine(2.0, 3), 2), [1, 1.5, 0.5, 0, 0]),
        (schedules.Exponential(4.0, 2, 0.25), [4, 2, 1, 0.5, 0.25]),
        (schedules.Exponential(4.0, 2, 0.25, staircase=True), [4, 4, 1, 1, 0.25]),
        (tf.keras.optimizers.schedules.PolynomialDecay(3.0, 2, 1.0), [3, 2, 1, 1, 1]),
        (lambda step: step + 1, [1, 2, 3, 4, 5]),
        (lambda: 0.5, [0.5] * 5),
    ],
)
def test_schedules_follow_the_global_step(session, schedule, rates):
    optimizer = copy.deepcopy(get_optimizer_instance("SGD", schedule))
    w = variable("w", 0.0)
    update = optimizer.minimize(-w, v1.train.create_global_step())
    initialize(session)
    path = [(session.run(update), session.run(w))[1] for _ in rates]
    np.testing.assert_allclose(np.diff([0, *path]), rates, atol=1e-5)


@pytest.mark.parametrize("name", optimizers.NAMES)
def test_every_name_takes_a_schedule(session, name):
    v1.train.create_global_step()
    scheduled, constant = variable("scheduled", 1.0), variable("constant", 1.0)
    updates = [
        get_optimizer_instance(name, rate).minimize(w * w, var_list=[w])
        for w, rate in ((scheduled, schedules.Warmup(1.0, 4)), (constant, 0.25))
    ]
    initialize(session)
    session.run(updates)
    assert session.run(scheduled) == pytest.approx(session.run(constant))
    assert session.run(scheduled) != 1


def end_of_input():
    raise StopIteration


def test_weight_decay_waits_for_the_gradient(optimized_session):
    weight = v1.get_variable("weight", initializer=8.0, use_resource=True)
    # The forward pass fails before it reads the weight, as it does at the end of the input.
    with tf.control_dependencies([tf.numpy_function(end_of_input, [], [])]):
        loss = tf.square(weight.read_value())
    update = optimizers.AdamWOptimizer(0.5, weight_decay=1.0).minimize(loss)
    initialize(optimized_session)
    for _ in range(20):
        with pytest.raises(tf.errors.OutOfRangeError):
            optimized_session.run(update)
    assert optimized_session.run(weight) == 8

import threading

import numpy as np
import pytest
import tensorflow as tf

from estkit import MovingAverageOptimizer, extenders
from estkit.moving_average.optimizer import LAZY_FROM_ELEMENTS
from tests.optimizers import support
from tests.optimizers.support import SHADOW, initialize, read_checkpoint, v1

TABLE = "embedding_weights"
ROWS = LAZY_FROM_ELEMENTS // 4 + 4  # The tiny model's table has 4 columns.


def whole_table_ops(train_op):
    """The types of the ops in a step that produce, or densely update, something table-sized."""
    seen, pending, found = {train_op}, [train_op], set()
    while pending:
        op = pending.pop()
        if any(t.shape.rank and (t.shape[0] or 0) >= ROWS // 3 for t in op.outputs):
            found.add(op.type)
        earlier = {*op.control_inputs, *(tensor.op for tensor in op.inputs)} - seen
        seen |= earlier
        pending += earlier
    return found


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("Adagrad", 3),
        ("Adam", 0),
        ("AdamW", 0),
        ("Ftrl", 0),
        ("Momentum", 0),
        ("Muon", 2),
        ("RMSProp", 0),
    ],
)
def test_equals_the_numpy_average(tmp_path, name, parts):
    with support.trainer(
        tmp_path, optimizer=name, learning_rate=0.1, rows=ROWS, parts=parts
    ) as run:
        # Adam alone moves rows that it has no gradient for, and so must be averaged densely.
        assert bool(whole_table_ops(run.spec.train_op)) == (name == "Adam")
        history = [run.weights()[TABLE]]
        for step in range(12):
            run.step(support.batch(step, size=2))
            history.append(run.weights()[TABLE])
            if step in (4, 11):
                saved = read_checkpoint(run.save())
                np.testing.assert_allclose(saved[TABLE], support.average(history), atol=1e-6)
                np.testing.assert_array_equal(saved[TABLE + SHADOW], history[-1])


def test_checkpoints_are_interchangeable_with_the_dense_path(tmp_path, monkeypatch):
    def train(directory, *stints, **params):
        with support.trainer(tmp_path / directory, rows=ROWS, **params) as run:
            for steps in stints:
                for _ in range(steps):
                    run.step(support.batch(run.global_step, size=2))
                path = run.save()
        return read_checkpoint(path)

    unbroken = train("unbroken", 7, 13)
    train("resumed", 7)
    support.assert_same(train("resumed", 13), unbroken)
    train("mixed", 7, parts=2)
    with monkeypatch.context() as patch:
        patch.setattr("estkit.moving_average.optimizer.LAZY_FROM_ELEMENTS", np.inf)
        train("mixed", 6)
    support.assert_same(train("mixed", 7, parts=3), unbroken, 1e-6)


def lazy_table(decay):
    table = v1.get_variable("table", [LAZY_FROM_ELEMENTS], initializer=v1.zeros_initializer())
    rows = v1.placeholder(tf.int32, [None])
    optimizer = MovingAverageOptimizer(v1.train.GradientDescentOptimizer(1.0), decay, lazy=True)
    return table, rows, optimizer, optimizer.minimize(-tf.gather(table, rows))


@pytest.mark.parametrize("decay", [0.0, 0.01])
def test_the_product_of_the_decays_may_underflow(session, tmp_path, decay):
    _, rows, optimizer, update = lazy_table(decay)
    initialize(session)
    for touched in [[0]] + [[]] * 400 + [[1], []]:  # 0.01 ** 400 is 0 in float64.
        session.run(update, {rows: touched})
    saved = read_checkpoint(optimizer.swapping_saver().save(session, str(tmp_path / "m")))
    np.testing.assert_allclose(saved["table"][:3], [1, 1 - decay**2, 0], atol=1e-7)


def test_a_dense_gradient_for_a_lazy_table(session, tmp_path):
    table, rows, optimizer, sparse = lazy_table(0.5)
    dense = optimizer.minimize(-tf.reduce_sum(table))
    initialize(session)
    session.run(sparse, {rows: [0]})
    session.run(dense)
    saved = read_checkpoint(optimizer.swapping_saver().save(session, str(tmp_path / "m")))
    np.testing.assert_allclose(saved["table"][:2], [1.25, 0.5], 1e-6)


def test_two_updates_in_one_run_keep_their_order(optimized_session, tmp_path):
    table, rows, optimizer, first = lazy_table(0.5)
    with tf.control_dependencies([first]):
        second = optimizer.apply_gradients([(tf.IndexedSlices(-tf.ones(1), tf.range(1)), table)])
    initialize(optimized_session)
    optimized_session.run(second, {rows: [0]})
    path = optimizer.swapping_saver().save(optimized_session, str(tmp_path / "m"))
    assert read_checkpoint(path)["table"][0] == pytest.approx(0.5 * 0.5 + 0.5 * 2)


def test_a_refused_step_leaves_the_average_exact(optimized_session, tmp_path):
    table, rows, optimizer, _ = lazy_table(0.5)
    factor = v1.placeholder(tf.float32, [])
    update = extenders.check_gradients(optimizer).minimize(-factor * tf.gather(table, rows))
    initialize(optimized_session)
    optimized_session.run(update, {rows: [0], factor: 1})
    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN gradient"):
        optimized_session.run(update, {rows: [0], factor: np.nan})
    optimized_session.run(update, {rows: [0], factor: 1})
    path = optimizer.swapping_saver().save(optimized_session, str(tmp_path / "m"))
    assert read_checkpoint(path)["table"][0] == pytest.approx(0.5 * 0.5 + 0.5 * 2)


def test_racing_workers_keep_the_average_behind_the_weights(optimized_session, tmp_path):
    session = optimized_session
    _, rows, optimizer, update = lazy_table(0.9)
    saver = optimizer.swapping_saver()
    initialize(session)

    def work():
        for _ in range(100):
            session.run(update, {rows: [0, 1]})

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    saver.save(session, str(tmp_path / "during"), write_meta_graph=False)
    for thread in threads:
        thread.join()
    saved = read_checkpoint(saver.save(session, str(tmp_path / "after"), write_meta_graph=False))
    # One worker alone would trail by decay / (1 - decay) = 9 steps.
    lag = saved["table" + SHADOW][:2] - saved["table"][:2]
    assert ((lag > 0) & (lag < 100)).all()


def test_averages_live_with_their_table_and_partial_sums_with_the_worker():
    setter = v1.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker/task:1")
    with tf.Graph().as_default() as graph, graph.device(setter):
        features, labels = tf.nest.map_structure(tf.constant, support.batch(0))
        params = {"rows": ROWS, "parts": 2, "accumulate_steps": 2}
        support.model_fn(features, labels, "train", params, None)
        assert {local.device for local in v1.local_variables()} == {"/job:worker/task:1"}
    for part in range(2):
        devices = {
            graph.get_operation_by_name(f"{TABLE}/part_{part}{suffix}").device
            for suffix in ("", SHADOW, "/average_clock", "/average_stamps")
        }
        assert devices == {f"/job:ps/task:{part}"}

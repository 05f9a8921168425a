import numpy as np
import pytest
import tensorflow as tf

from estkit import MovingAverageOptimizer
from tests.optimizers.support import SHADOW, initialize, read_checkpoint, v1, variable

KINDS = {
    "reference": {"use_resource": False},
    "resource": {"use_resource": True},
    "partitioned reference": {"use_resource": False, "partitioner": v1.fixed_size_partitioner(2)},
    "partitioned resource": {"use_resource": True, "partitioner": v1.fixed_size_partitioner(2)},
}


class RecordingSGD(v1.train.GradientDescentOptimizer):
    calls = ()

    def compute_gradients(self, *args, **kwargs):
        self.calls += ("compute",)
        return super().compute_gradients(*args, **kwargs)

    def apply_gradients(self, *args, **kwargs):
        self.calls += ("apply",)
        return super().apply_gradients(*args, **kwargs)


@pytest.mark.parametrize("sequential", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64], ids=lambda d: d.name)
def test_one_step_and_its_savers(session, tmp_path, dtype, kind, sequential):
    a = variable("a", [1, 2], dtype, **KINDS[kind])
    b = variable("b", [3, 4], dtype, **KINDS[kind])
    inner = RecordingSGD(2.0)
    optimizer = MovingAverageOptimizer(inner, average_decay=0.5, sequential_update=sequential)
    with pytest.raises(RuntimeError, match="Call apply_gradients or minimize"):
        optimizer.swapping_saver()
    update = optimizer.minimize(0.1 * tf.reduce_sum(a) + 0.01 * tf.reduce_sum(b))
    assert inner.calls == ("compute", "apply")

    weights = v1.trainable_variables()
    by_name = {v.op.name: v for v in v1.global_variables()}
    shadows = [by_name[v.op.name + SHADOW] for v in weights]
    with pytest.raises(ValueError, match="Variable to swap"):
        optimizer.swapping_saver(var_list=[a])
    swapping, plain = optimizer.swapping_saver(), v1.train.Saver(weights)
    subset = optimizer.swapping_saver(var_list=[a, *shadows[: len(shadows) // 2]])
    scramble = [v.assign(tf.zeros_like(v)) for v in weights + shadows]

    def state():
        return np.concatenate(session.run(weights + shadows)).reshape(2, 4)

    initialize(session)
    assert state().tolist() == [[1, 2, 3, 4]] * 2
    session.run(update)
    raw, averages = trained = state()
    tolerance = {tf.float16: 2e-3, tf.float32: 1e-6, tf.float64: 1e-12}[dtype]
    np.testing.assert_allclose(raw, [0.8, 1.8, 2.98, 3.98], tolerance)
    if sequential:
        np.testing.assert_allclose(averages, [0.9, 1.9, 2.99, 3.99], tolerance)

    path = swapping.save(session, str(tmp_path / "model"), write_meta_graph=False)
    np.testing.assert_equal(state(), trained)
    for saver, expected in (
        (swapping, trained),
        (subset, trained * [1, 1, 0, 0]),
        (plain, [averages, np.zeros(4)]),
    ):
        session.run(scramble)
        saver.restore(session, path)
        np.testing.assert_array_equal(state(), expected)


def test_only_variables_with_gradients_are_averaged_whatever_the_scope(session, tmp_path):
    with v1.variable_scope("model"):
        w, _ = variable("w", 0.0), variable("idle", 0.0)
        optimizer = MovingAverageOptimizer("SGD", 0.5)
        update = optimizer.minimize(-100 * w)
    (shadow,) = optimizer.variables()
    assert shadow.op.name == "model/w" + SHADOW
    saver = optimizer.swapping_saver({"served": w, "trained": shadow})
    initialize(session)
    session.run(update)
    assert read_checkpoint(saver.save(session, str(tmp_path / "m"))) == {
        "served": 0.5,
        "trained": 1,
    }


@pytest.mark.parametrize("decay", [0.0, 0.9, 0.9999, 0.999999, 1.0])
def test_float32_keeps_its_precision_over_many_steps(optimized_session, decay):
    session = optimized_session
    start = np.random.default_rng(0).uniform(1, 2, 1000).astype("f")
    moving, still = variable("moving", start), variable("still", start)
    optimizer = MovingAverageOptimizer(v1.train.GradientDescentOptimizer(2**-7), decay)
    update = optimizer.apply_gradients([(-tf.ones([1000]), moving), (tf.zeros([1000]), still)])
    initialize(session)
    expected = np.float64(start)
    for step in range(1, 501):
        session.run(update)
        expected = decay * expected + (1 - decay) * (start + step / 128)
    actual = session.run(optimizer.variables())
    np.testing.assert_allclose(actual[0], expected, 3e-5)
    np.testing.assert_allclose(actual[1], start, 1e-6)

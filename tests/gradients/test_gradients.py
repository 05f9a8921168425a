from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estkit import gradients, learning
from tests.optimizers.support import initialize, v1, variable


def unit(array, limit, norm=None):
    return array * limit / max(np.linalg.norm(array) if norm is None else norm, limit)


# Each transform, with its effect on a table's gradient when the other gradient is [3, 4].
TRANSFORMS = {
    "global norm": (
        partial(gradients.clip_by_global_norm, clip_norm=2),
        lambda g: unit(g, 2, np.hypot(np.linalg.norm(g), 5)),
    ),
    "each norm": (partial(learning.clip_gradient_norms, max_norm=2), lambda g: unit(g, 2)),
    "value": (
        partial(learning.clip_gradient_values, low=-1, high=2),
        lambda g: np.clip(g, -1, 2),
    ),
    "multiply": (
        partial(learning.multiply_gradients, gradient_multipliers={"table": -3, "unused": 2}),
        lambda g: -3 * g,
    ),
}
SLICES = st.lists(st.tuples(st.integers(0, 4), st.floats(-9, 9), st.floats(-9, 9)), max_size=8)


@pytest.mark.parametrize("name", TRANSFORMS)
@given(slices=SLICES)
def test_dense_sparse_and_none_gradients_agree_with_numpy(name, slices):
    transform, reference = TRANSFORMS[name]
    rows = np.array([row for row, *_ in slices], np.int64)
    values = np.array([value for _, *value in slices], np.float32).reshape(-1, 2)
    dense = np.zeros((5, 2), np.float32)
    np.add.at(dense, rows, values)
    table, unused = tf.Variable(dense, name="table"), tf.Variable(0.0, name="unused")
    others = [(None, unused), (tf.constant([3.0, 4.0]), tf.Variable([0.0, 0.0], name="other"))]
    sparse = tf.IndexedSlices(tf.constant(values), tf.constant(rows), tf.constant([5, 2]))

    for gradient in (tf.constant(dense), sparse):
        (result, same_table), (nothing, same_unused), _ = transform([(gradient, table), *others])
        assert (nothing, same_table is table, same_unused is unused) == (None, True, True)
        np.testing.assert_allclose(tf.convert_to_tensor(result), reference(dense), 1e-5, 1e-5)
    assert isinstance(result, tf.IndexedSlices)
    assert set(result.indices.numpy()) == set(rows)
    assert result.dense_shape.numpy().tolist() == [5, 2]


def test_a_repeated_id_is_clipped_by_its_true_norm(session):
    table = variable("table", np.zeros((5, 1)))
    pairs = [(tf.gradients(tf.gather(table, [3, 3, 3, 3]), table)[0], table)]
    assert session.run(gradients.global_norm(pairs)) == 4
    for clip in (gradients.clip_by_global_norm, gradients.clip_each_by_norm):
        clipped = session.run(clip(pairs, 3.0)[0][0])
        assert (clipped.indices.tolist(), clipped.values.tolist()) == ([3], [[3.0]])


def test_norms_of_mixed_dtypes_do_not_overflow_float16():
    pairs = [(tf.constant([300.0], tf.float16), None), (tf.constant([400.0], tf.float64), None)]
    (half, _), (double, _) = gradients.clip_by_global_norm(pairs, 5)
    assert (half.dtype, double.dtype) == (tf.float16, tf.float64)
    np.testing.assert_allclose([half[0].numpy(), double[0].numpy()], [3, 4], 1e-3)


def test_multipliers_take_variables_names_tensors_and_partitioned_variables(session):
    a, b, c = (variable(name, [0.0]) for name in "abc")
    table = variable("table", np.zeros(3), partitioner=v1.fixed_size_partitioner(3))
    pairs = [(tf.ones([1]), v) for v in (a, b, c, *table)]
    factor = variable("factor", 4.0)
    initialize(session)
    for whole in ("table", table):
        multipliers = {a: 2, "b:0": tf.constant(3), "c": factor, whole: 5, "table/part_1": 0}
        result = session.run([g[0] for g, _ in gradients.multiply(pairs, multipliers)])
        assert result == [2, 3, 4, 5, 0, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: gradients.multiply(p, {"dense/kernal": 2}), "Did you mean 'dense/kernel'"),
        (lambda p: gradients.multiply(p, 3), "must map variable names"),
        (lambda p: learning.multiply_gradients(p, {}), "is empty"),
        (lambda p: learning.multiply_gradients(p[0][0], {"a": 1}), "must be a list"),
        (lambda p: gradients.clip_by_global_norm(p, 0), "clip_norm must be"),
        (lambda p: gradients.clip_each_by_norm(p, float("nan")), "clip_norm must be"),
        (lambda p: gradients.clip_by_value(p, 1, -1), "low end must come first"),
        (lambda p: gradients.clip_by_value(p, 1, 2), "range that includes 0"),
    ],
)
def test_mistakes_are_explained(call, message):
    sparse = tf.IndexedSlices(tf.ones([1]), tf.constant([0]), tf.constant([2]))
    with pytest.raises(ValueError, match=message):
        call([(sparse, tf.Variable([0.0, 0.0], name="dense/kernel"))])

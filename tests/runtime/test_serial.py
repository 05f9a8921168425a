import numpy as np
import tensorflow as tf

from estkit.runtime.serial import serially

v1 = tf.compat.v1


def power(values):
    def step(count, product):
        return count + 1, tf.matmul(product, values["base"])

    start = 0, tf.eye(2)
    count, product = tf.while_loop(lambda count, _: count < values["times"], step, start)
    return {"product": product, "others": (count, tf.zeros([count, 3]))}


def test_results_keep_their_values_structure_and_shapes():
    base = np.array([[1, 1], [1, 0]], np.float32)
    with tf.Graph().as_default(), v1.Session() as session:
        times = v1.placeholder(tf.int32, [])
        results = serially(power)({"base": tf.constant(base), "times": times})
        assert results["others"][1].shape.as_list() == [None, 3]
        for count in (0, 7):
            found = session.run(results, {times: count})
            np.testing.assert_array_equal(found["product"], np.linalg.matrix_power(base, count))
            assert (found["others"][0], found["others"][1].shape) == (count, (count, 3))


def test_each_signature_is_traced_once():
    traces = []
    doubled = serially(lambda values: traces.append(values.shape) or 2 * values)
    with tf.Graph().as_default(), v1.Session() as session:
        for values in ([1.0], [3.0], [1.0, 2.0]):
            assert session.run(doubled(tf.constant(values))).tolist() == [2 * v for v in values]
    assert traces == [[1], [2]]

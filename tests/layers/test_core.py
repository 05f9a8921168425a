import itertools
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from estkit import layers
from tests.layers import graphs

v1 = tf.compat.v1


def test_dense_works_on_the_last_axis():
    x = np.random.default_rng(0).normal(size=[2, 3, 4]).astype(np.float32)
    outputs = layers.dense(tf.constant(x), 5, tf.tanh)
    with graphs.session() as session:
        weights = graphs.randomize(session)
        expected = np.tanh(x @ weights["dense/kernel"] + weights["dense/bias"])
        np.testing.assert_allclose(session.run(outputs), expected, atol=1e-6)


def test_batch_norm_trains_on_the_batch_and_evaluates_on_its_averages():
    x = tf.constant([[1.0], [5.0]])  # Mean 3, variance 4.
    with v1.variable_scope("", reuse=v1.AUTO_REUSE):
        trained, evaluated = layers.batch_norm(x, True), layers.batch_norm(x, False)
    updates = v1.get_collection(v1.GraphKeys.UPDATE_OPS)
    with graphs.session() as session:
        np.testing.assert_allclose(session.run(trained), [[-2], [2]] / np.sqrt(4.001), rtol=1e-5)
        session.run(updates)
        mean, variance = 0.9 * 3, 0.1 + 0.9 * 4
        expected = (np.array([[1], [5]]) - mean) / np.sqrt(variance + 0.001)
        np.testing.assert_allclose(session.run(evaluated), expected, rtol=1e-5)
        v1.train.get_global_step().load(10**6, session)
        session.run(updates)
        moving_mean = session.run(v1.global_variables("batchnorm/moving_mean"))
        assert moving_mean[0] == pytest.approx(0.999 * mean + 0.001 * 3)


def test_an_empty_batch_changes_nothing_in_batch_norm():
    outputs = layers.batch_norm(tf.zeros([0, 1]), True)
    with graphs.session() as session:
        assert not np.any(session.run(tf.gradients(outputs, v1.trainable_variables())))
        session.run(v1.get_collection(v1.GraphKeys.UPDATE_OPS))
        assert np.ravel(session.run(v1.global_variables("batchnorm/moving"))).tolist() == [0, 1]


def dropped(seed=1, step=0, name="dropout", task=0):
    with tf.Graph().as_default() as graph:
        graph.seed = seed
        config = SimpleNamespace(task_type="worker", task_id=task)
        outputs = layers.dropout(tf.ones([4001]), 0.25, config, name)
        with graphs.session() as session:
            v1.train.get_global_step().load(step, session)
            return session.run(outputs)


def test_dropout_is_a_function_of_seed_step_layer_and_task():
    first = dropped()
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_array_equal(first, dropped())
    for other in (dropped(seed=2), dropped(step=1), dropped(name="other"), dropped(task=1)):
        assert (first != other).mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.04)


def test_each_call_has_its_own_mask_and_the_first_keeps_that_of_format_1(graph):
    graph.seed = 1
    masks = graphs.run([tf.equal(layers.dropout(tf.ones([4000]), 0.25), 0) for _ in range(3)])
    for one, other in itertools.combinations(masks, 2):
        assert (one != other).mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.04)
    # Stored runs resume with the masks that they would have had.
    seed = tf.constant([zlib.crc32(b"(1, None, '', 'dropout')"), 0], tf.int64)
    words = graphs.run(tf.random.stateless_uniform([2000], seed, None, None, tf.int32))
    np.testing.assert_array_equal(masks[0], words.view(np.int16) < -(2**14))


def test_each_replicas_first_call_is_a_first_call():
    def second_replicas_mask(calls_on_the_first):
        def replica_fn():
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            calls = 1 if tf.get_static_value(replica) else calls_on_the_first
            masks = [layers.dropout(tf.ones([64]), 0.5) for _ in range(calls)]
            return masks[0]

        with tf.Graph().as_default():
            strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
            v1.train.create_global_step()
            masks = strategy.experimental_local_results(
                strategy.extended.call_for_each_replica(replica_fn)
            )
            with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
                session.run(v1.global_variables_initializer())
                first, second = session.run(masks)
        assert (first != second).any()
        return second

    np.testing.assert_array_equal(second_replicas_mask(1), second_replicas_mask(2))

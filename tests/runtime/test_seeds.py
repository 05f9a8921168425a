import numpy as np
import pytest
import tensorflow as tf

from estkit import extenders, layers
from estkit.runtime import seeds

v1 = tf.compat.v1


def keras_accumulating(steps):
    if not hasattr(tf.keras.optimizers.SGD(), "gradient_accumulation_steps"):
        pytest.skip("Keras 2 does not accumulate")
    return tf.keras.optimizers.SGD(gradient_accumulation_steps=steps)


def batches(make_optimizer, count):
    """The index of each batch, and its dropout mask."""
    with tf.Graph().as_default():
        mask = layers.dropout(tf.ones([64]), 0.5)
        loss = tf.reduce_sum(mask * v1.get_variable("w", []))
        train_op = extenders.check_gradients(make_optimizer()).minimize(
            loss, v1.train.get_global_step()
        )
        with v1.Session() as session:
            session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
            results = [session.run([seeds.batch_index(), mask, train_op]) for _ in range(count)]
    return [index for index, *_ in results], np.array([mask for _, mask, _ in results])


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda: extenders.accumulate_gradients("SGD", 4),
        lambda: extenders.accumulate_gradients(extenders.accumulate_gradients("SGD", 2), 2),
        lambda: keras_accumulating(4),
    ],
)
def test_each_batch_of_an_update_has_its_own_index_and_mask(make_optimizer):
    indices, masks = batches(make_optimizer, 8)
    assert indices == [0, 1, 2, 3] * 2
    assert len(np.unique(masks, axis=0)) == 8


def test_an_updates_first_batch_has_the_mask_of_a_step_without_accumulation():
    indices, plain = batches(lambda: "SGD", 3)
    assert indices == [0, 0, 0]
    _, accumulated = batches(lambda: extenders.accumulate_gradients("SGD", 2), 6)
    np.testing.assert_array_equal(accumulated[::2], plain)

"""A model_fn of your own: a residual network from estkit's layers, a head and `estimator_spec`.

`estimator_spec` adds the optimizer, clipping and weight averaging of the canned models.
"""

import tempfile

import numpy as np
import tensorflow as tf

import estkit
from estkit import layers

COLUMNS = [tf.feature_column.numeric_column("point", shape=[2])]


def model_fn(features, labels, mode, params, config):
    head = estkit.heads.BinaryClassHead()
    net = layers.dense(layers.input_layer(features, COLUMNS), 16, tf.nn.relu, name="stem")
    for block in range(params["blocks"]):
        net += layers.dense(net, 16, tf.nn.relu, name=f"block_{block}")
    logits = layers.dense(net, head.logits_dimension, name="logits")
    return estkit.models.estimator_spec(
        head,
        features=features,
        labels=labels,
        mode=mode,
        logits=logits,
        params=params,
        config=config,
    )


def input_fn(count, seed):
    """The label says whether a point lies inside a circle."""
    points = np.random.default_rng(seed).uniform(-1, 1, (count, 2)).astype(np.float32)
    inside = np.linalg.norm(points, axis=1) < 0.8
    return tf.data.Dataset.from_tensor_slices(({"point": points}, inside)).batch(64)


def main(model_dir):
    schedule = estkit.schedules.Cosine(0.03, steps=300)
    params = {"blocks": 2, "optimizer": "Adam", "learning_rate": schedule}
    config = tf.estimator.RunConfig(tf_random_seed=1)
    estimator = tf.estimator.Estimator(model_fn, model_dir, config, params)
    estimator.train(lambda: input_fn(20_000, seed=1), max_steps=300)
    return estimator.evaluate(lambda: input_fn(1000, seed=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))

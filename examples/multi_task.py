"""One network with two heads: a home's price, and whether it sells quickly."""

import tempfile

import numpy as np
import tensorflow as tf

import estkit


def input_fn(count, seed):
    area, distance = np.random.default_rng(seed).normal(size=(2, count)).astype(np.float32)
    labels = {"price": 2 * area - distance, "quick": distance < 0}
    examples = {"area": area, "distance": distance}, labels
    return tf.data.Dataset.from_tensor_slices(examples).batch(64)


def main(model_dir):
    heads = estkit.heads
    tasks = [heads.RegressionHead(name="price"), heads.BinaryClassHead(name="quick")]
    estimator = estkit.DNNEstimator(
        heads.MultiHead(tasks, head_weights=[1.0, 2.0]),
        hidden_units=[32],
        feature_columns=[tf.feature_column.numeric_column(key) for key in ("area", "distance")],
        model_dir=model_dir,
        config=tf.estimator.RunConfig(tf_random_seed=1),
    )
    estimator.train(lambda: input_fn(15_000, seed=1))
    return estimator.evaluate(lambda: input_fn(1000, seed=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))

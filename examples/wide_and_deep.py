"""Predicts clicks: a wide part memorises pairs of city and advert, a deep part learns from age."""

import tempfile

import numpy as np
import tensorflow as tf

import estkit


def input_fn(count, seed):
    rng = np.random.default_rng(seed)
    city, advert = rng.integers(8, size=(2, count))
    age = rng.uniform(18, 78, count).astype(np.float32)
    clicked = ((city + advert) % 2 == 0) & (age < 60)
    features = {"city": city.astype(str), "advert": advert.astype(str), "age": age}
    return tf.data.Dataset.from_tensor_slices((features, clicked)).batch(64)


def main(model_dir):
    age = tf.feature_column.numeric_column("age", normalizer_fn=lambda years: (years - 48) / 17)
    estimator = estkit.DNNClassifier(
        hidden_units=[16],
        feature_columns=[age],
        linear_feature_columns=[tf.feature_column.crossed_column(["city", "advert"], 10_000)],
        linear_optimizer="Ftrl",
        linear_learning_rate=2.0,
        model_dir=model_dir,
        config=tf.estimator.RunConfig(tf_random_seed=1),
    )
    estimator.train(lambda: input_fn(20_000, seed=1))
    return estimator.evaluate(lambda: input_fn(1000, seed=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))

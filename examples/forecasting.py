"""Forecasting with a plain Estimator: two weeks of daily sales, given the promotions to come.

The input_fn cuts windows from whole series as they stream, and the model scales each by itself.
"""

import tempfile

import numpy as np
import tensorflow as tf

import estkit

WINDOW, HORIZON, SEASON = 56, 14, 7
SHOPS, DAYS = 40, 200


def made_up_series():
    """Each shop has its own size and its own week, and sells a third more during a promotion."""
    random = np.random.default_rng(0)
    week = 1 + 0.3 * np.sin(2 * np.pi * (np.arange(DAYS) / SEASON + random.random((SHOPS, 1))))
    promotions = np.float32(random.random((SHOPS, DAYS)) < 0.15)
    sales = random.lognormal(4, 1, (SHOPS, 1)) * week * (1 + promotions / 3)
    return sales * random.normal(1, 0.03, sales.shape), promotions


SALES, PROMOTIONS = made_up_series()


def window(shop, origin):
    """The days before `origin` are the history."""
    sales, promotions = tf.gather(SALES, shop), tf.gather(PROMOTIONS, shop)
    features = {
        "history": tf.reshape(sales[origin - WINDOW : origin], [WINDOW]),
        "known": tf.reshape(promotions[origin - WINDOW : origin + HORIZON], [WINDOW + HORIZON, 1]),
    }
    return features, sales[origin : origin + HORIZON]


def training_input():
    origins = DAYS - 2 * HORIZON - WINDOW  # None of these windows reaches the last horizon.
    draws = tf.data.Dataset.random(seed=1)
    return draws.map(lambda n: window(n % SHOPS, WINDOW + n // SHOPS % origins)).batch(64)


def last_horizon_input():
    return tf.data.Dataset.range(SHOPS).map(lambda shop: window(shop, DAYS - HORIZON)).batch(64)


def main(model_dir):
    params = estkit.models.ForecastParams(
        horizon=HORIZON, season=SEASON, units=[16], hidden_units=[64], learning_rate=0.002
    )
    config = tf.estimator.RunConfig(tf_random_seed=1)
    estimator = tf.estimator.Estimator(estkit.forecast_model_fn, model_dir, config, params)
    estimator.train(training_input, max_steps=300)
    return estimator.evaluate(last_horizon_input)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(main(directory))

"""The regression inside each window, and the scores, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit.layers import seasonal


def test_the_regression_is_least_squares_despite_gaps():
    random, steps = np.random.default_rng(0), np.arange(70)
    known = np.stack([random.random(70) < 0.3, random.normal(50, 5, 70), np.full(70, 0.1)], 1)
    terms = np.column_stack([steps, known[:, :2], np.eye(7)[steps % 7]])
    values = terms @ [0.05, 2, -0.1, *random.normal(5, 2, 7)] + random.normal(0, 0.05, 70)
    values[[0, 1, 20, 62]] = np.nan
    seen = np.flatnonzero(~np.isnan(values[:63]))
    expected = terms[63:] @ np.linalg.lstsq(terms[seen], values[seen], rcond=None)[0]
    given = (tf.constant(each[None], tf.float32) for each in (values[:63], known))
    found = seasonal.seasonal_regression(*given, season=7, horizon=7)
    np.testing.assert_allclose(found.forecast[0], expected, atol=0.02)


def test_scores_and_a_large_offset(tmp_path):
    random = np.random.default_rng(0)
    small = random.normal(0, 1, (5, 15)) + np.tile([0, 4, 9], 5)
    small[0, :4] = np.nan
    params = {"horizon": 4, "season": 3, "units": [4], "hidden_units": [4]}
    estimator = tf.estimator.Estimator(estkit.forecast_model_fn, tmp_path, params=params)

    def input_fn(values=small):
        return tf.data.Dataset.from_tensors(({"history": values[:, :11]}, values[:, 11:]))

    scores = estimator.train(input_fn).evaluate(input_fn)
    rows = list(estimator.predict(lambda: input_fn(np.vstack([small, small + 1e12]))))
    low, median, high = (
        np.array([row[key] for row in rows])
        for key in ("quantile_0.1", "predictions", "quantile_0.9")
    )
    is_floored = np.nanmin(small[:, :11], 1) >= 0
    shifted = np.maximum(median[5:] - 1e12, np.where(is_floored, 0, -np.inf)[:, None])
    np.testing.assert_allclose(shifted, median[:5], atol=0.02)
    truth, scale = small[:, 11:], np.nanmean(abs(small[:, 3:11] - small[:, :8]), 1)[:, None]
    for prefix, predicted in (("", median[:5]), ("baseline/", small[:, [8, 9, 10, 8]])):
        errors = abs(truth - predicted)
        expected = {"mase": (errors / scale).mean(), "mae": errors.mean()}
        expected |= {"rmse": np.sqrt((errors**2).mean())}
        expected |= {"smape": (200 * errors / (abs(truth) + abs(predicted))).mean()}
        assert {key: scores[prefix + key] for key in expected} == pytest.approx(expected, rel=1e-4)
    assert scores["coverage"] == pytest.approx(((low[:5] <= truth) & (truth <= high[:5])).mean())

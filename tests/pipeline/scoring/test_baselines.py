import numpy as np
import pyarrow as pa

from estkit import pipeline


def test_a_forecast_that_is_worse_than_the_last_value_is_told_so(tmp_path):
    walk = np.random.default_rng(0).normal(size=308).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(walk, 9)
    rows = pa.table({"history": windows[:, :-1].tolist(), "next": windows[:, -1]})
    train, test = rows[:250], rows[250:]
    result = pipeline.train(train, "next", tmp_path, eval_data=test, max_steps=2, progress=False)
    repeated = np.sqrt(np.square(np.diff(walk)[257:]).mean())
    (warning,) = (each for each in result.warnings if "repeating the last value" in each)
    assert f"of 'history': its rmse is {result.metrics['rmse']:.4g}" in warning
    assert f"against {repeated:.4g}" in warning


def test_a_model_that_learns_gets_no_warning(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    rows = pa.table({"a": a, "b": b, "y": a + b > 0})
    result = pipeline.train(rows, "y", tmp_path, model="trees", max_steps=50, progress=False)
    assert result.warnings == ()
    low, high = result.intervals["accuracy"]
    assert result.baseline_metrics["accuracy"] < low < result.metrics["accuracy"] <= high
    assert f"{low:.4f} to {high:.4f}" in result.summary()

"""A warm start whose numeric label has left its source's scale."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

from estkit import data, pipeline
from estkit.pipeline.encoding import Encoding, LabelScale
from estkit.pipeline.preparation import moved_labels
from estkit.pipeline.store.directory import Run
from estkit.pipeline.tasks._several import task_of
from estkit.targets.base import Decision

SCHEMA = data.Schema(9, (data.Column("x", data.Kind.NUMBER),), data.Label("y", "regression"))


def encoding(mean, scale):
    return Encoding((), (), ((LabelScale(mean, scale),),))


OLD = encoding(50, 20)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma"])
def test_predictions_and_quantiles_stay_under_the_new_scale(loss):
    task = task_of(SCHEMA, None, Decision(loss=loss, quantiles=(0.1, 0.5, 0.7)))
    new = moved_labels.settled(task, OLD, encoding(500, 300))
    assert (new.label_mean, new.label_scale) == (500, 300)
    factors, offsets = moved_labels.logit_change(task, OLD, new)
    logits = np.random.default_rng(0).normal(0, 0.3, (5, 3))
    before, after = (
        task.head(scales, False).predictions(tf.constant(values, tf.float32))
        for scales, values in ((OLD, logits), (new, logits * factors + offsets))
    )
    for key in ("predictions", "quantiles"):
        np.testing.assert_allclose(after[key], before[key], 1e-4)


def test_a_label_near_the_old_one_keeps_its_scale_and_a_distant_one_its_logits(caplog):
    task = task_of(SCHEMA, None)
    assert moved_labels.settled(task, OLD, encoding(80, 2)) == OLD
    assert not caplog.text
    new = moved_labels.settled(task, OLD, encoding(9000, 20))
    assert new.label_mean == 9000
    assert np.array_equal(moved_labels.logit_change(task, OLD, new), [[1], [0]])
    assert "moved to its new mean and spread" in caplog.text


@pytest.mark.slow
def test_trees_and_a_trend_follow_it_too(tmp_path, caplog):
    def rows(seed, factor):
        x, z = np.random.default_rng(seed).uniform(1, 9, (2, 400))
        return pa.table({"x": x * factor, "z": z, "y": np.exp(x / 4 + (z > 5)) * factor})

    settings = {"model": "blend", "loss": "gamma", "quantiles": [0.2], "max_steps": 60}
    pipeline.train(rows(0, 1), "y", tmp_path / "a", **settings)
    assert Run.load(tmp_path / "a").encoding.trend
    expected = pipeline.evaluate(tmp_path / "a", rows(2, 1))["rmse"]
    with caplog.at_level("INFO", "estkit"):
        start = {"warm_start_from": tmp_path / "a", "eval_data": rows(2, 1), "max_steps": 1}
        pipeline.train(rows(1, 10), None, tmp_path / "b", **start)
    assert f"Before the first step, validation rmse is {expected:.4g}." in caplog.text

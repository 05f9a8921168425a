"""Estimator's own choosers, on scores that begin with NaN."""

import contextlib
import math
from unittest import mock

import pytest
import tensorflow as tf

from estkit.training.events import EventWriter

SCORES = [math.nan, 0.5, math.nan, 0.7, 0.7, 0.6, 0.6]  # At steps 1 to 7. The best is the fourth.


@pytest.mark.parametrize("sign", [1, -1])
def test_best_exporter_replaces_a_nan_and_never_goes_back_to_one(tmp_path, sign):
    def compare(best_eval_result, current_eval_result):
        return not sign * current_eval_result["precision"] <= sign * best_eval_result["precision"]

    def plain(best_eval_result, current_eval_result):
        return sign * current_eval_result["precision"] > sign * best_eval_result["precision"]

    for compare_fn in (compare, plain):
        estimator = mock.Mock(model_dir=str(tmp_path))
        exporter = tf.estimator.BestExporter("best", dict, compare_fn=compare_fn)
        for step, score in enumerate(SCORES, 1):
            scores = {"precision": sign * score, "auc": math.nan}
            exporter.export(estimator, str(tmp_path), step, scores, False)
        calls = estimator.export_saved_model.call_args_list
        assert [call.kwargs["checkpoint_path"] for call in calls] == [1, 2, 4]


@pytest.mark.parametrize(
    ("name", "sign"), [("stop_if_no_increase_hook", 1), ("stop_if_no_decrease_hook", -1)]
)
@pytest.mark.parametrize(("min_steps", "patience", "last"), [(0, 3, 7), (0, 2, 6), (5, 2, 7)])
def test_early_stopping_counts_from_the_best(tmp_path, name, sign, min_steps, patience, last):
    estimator = tf.estimator.Estimator(lambda features: None, str(tmp_path))
    hook = getattr(tf.estimator.experimental, name)(estimator, "f1", patience, min_steps=min_steps)
    stops = []
    with contextlib.closing(EventWriter(tmp_path / "eval", 0)) as curves:
        for step, score in enumerate(SCORES, 1):
            curves.add(step, {"f1": sign * score})
            stops.append(hook._should_stop_fn())
    assert stops.index(True) + 1 == last

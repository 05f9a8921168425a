import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import UsageError, training
from tests.training import toy

v1 = tf.compat.v1
TARGETS = np.arange(251.0) * 5  # 126 batches, the last one short


def test_equals_estimator_evaluate_for_one_checkpoint_after_another(trained):
    model, input_fn = toy.estimator(trained), toy.targets(*TARGETS)
    with training.Evaluator(model, input_fn) as evaluator:
        for step in (40, 50, 40):
            found = evaluator.evaluate(trained / f"model.ckpt-{step}")
            assert found["average_loss"] == pytest.approx(np.abs(TARGETS - toy.total(step)).mean())
    stock = model.evaluate(input_fn, checkpoint_path=str(trained / "model.ckpt-40"))
    assert found == {name: value.tolist() for name, value in stock.items()}
    assert {type(value) for value in found.values()} == {int, float, list}


def test_tables_hooks_and_one_shot_iterators_start_afresh(trained):
    events = []

    class Hook(v1.train.SessionRunHook):
        def begin(self):
            events.append("begin")

        def after_run(self, run_context, run_values):
            events.append("batch")

    def model_fn(features, labels, mode):
        entries = tf.lookup.KeyValueTensorInitializer(["a"], [7.0])
        labels = tf.lookup.StaticHashTable(entries, 0.0).lookup(tf.constant(["a"])) + labels
        return toy.model_fn(features, labels, mode, {})._replace(evaluation_hooks=[Hook()])

    def one_shot():
        return v1.data.make_one_shot_iterator(toy.targets(1, 1, 1)()).get_next()

    for input_fn in (toy.targets(1, 1, 1), one_shot):
        with training.Evaluator(tf.estimator.Estimator(model_fn, trained), input_fn) as evaluator:
            for step in (40, 50):
                found = evaluator.evaluate(trained / f"model.ckpt-{step}")
                assert found["average_loss"] == toy.total(step) - 8
    assert events == ["begin", "batch", "batch"] * 4


def test_an_empty_input_is_refused_rather_than_scored_zero(trained):
    evaluator = training.Evaluator(toy.estimator(trained), lambda: toy.targets(1)().take(0))
    with evaluator, pytest.raises(UsageError, match="no examples"):
        evaluator.evaluate(trained / "model.ckpt-50")


def test_a_label_that_the_head_refuses_is_a_usage_error(tmp_path):
    def rows(label):
        return lambda: tf.data.Dataset.from_tensors(({"x": [1.0]}, [label]))

    estimator = tf.estimator.Estimator(estkit.dnn_model_fn, tmp_path, params={"hidden_units": []})
    estimator.train(rows(0))
    with (
        estkit.training.Evaluator(estimator, rows(7)) as evaluator,
        pytest.raises(estkit.UsageError, match=r"class ids from 0 to 1.*Found: 7"),
    ):
        evaluator.evaluate(estimator.latest_checkpoint())

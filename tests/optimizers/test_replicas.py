"""Two replicas against one device, on the same global batches."""

import copy

import numpy as np
import pytest
import tensorflow as tf

import estkit
from tests.optimizers import support
from tests.optimizers.support import v1


class OwnApply(v1.train.GradientDescentOptimizer):
    """Cannot be told that its gradients are summed already."""

    def apply_gradients(self, grads_and_vars, global_step=None, name=None):
        return super().apply_gradients(grads_and_vars, global_step, name)


CASES = {
    "default": {"clip_norm": 0.1},
    "everything": {
        "optimizer": "Muon",
        "learning_rate": estkit.schedules.Cosine(0.05, 10),
        "linear_optimizer": "Adam",
        "rows": 40_000,
        "clip_norm": 0.1,
        "accumulate_steps": 2,
        "nonfinite": "skip",
    },
    "unclipped mean": {"optimizer": OwnApply(0.1)},
    "unclipped sum": {
        "optimizer": v1.train.GradientDescentOptimizer(0.01),
        "head": estkit.heads.RegressionHead(loss_reduction="sum"),
    },
}


@pytest.mark.parametrize("name", CASES)
def test_two_replicas_equal_one_device(tmp_path, name):
    params = CASES[name]
    with support.trainer(tmp_path / "one", **copy.deepcopy(params)) as run:
        norm = v1.get_default_graph().get_operation_by_name("gradient_norm").inputs[1]
        assert run.session.run(norm, run.feed(support.batch(0))) > 0.5  # So clipping is active.
        for step in range(8):
            run.step(support.batch(step))
        expected = support.read_checkpoint(run.save())

    def train(first, batches):
        with tf.Graph().as_default():
            strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
        config = support.run_config(train_distribute=strategy)
        estimator = tf.estimator.Estimator(support.model_fn, str(tmp_path), config, params)
        # Estimator gives each replica a whole batch of the dataset.
        estimator.train(lambda: support.input_fn(first, batches)().rebatch(4))

    for first, batches in [(0, 4), (4, 4)] if name == "default" else [(0, 8)]:
        train(first, batches)
    actual = support.read_checkpoint(tmp_path)
    support.assert_same(actual, expected, 1e-5)
    assert not np.array_equal(actual["hidden/kernel"], actual["hidden/kernel" + support.SHADOW])

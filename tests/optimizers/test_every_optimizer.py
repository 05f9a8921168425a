"""One table of optimizers and wrappers, put through the same life."""

import copy
import shutil

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import extenders, optimizers, schedules
from tests.optimizers import support
from tests.optimizers.support import SHADOW, v1

WEIGHTS = {"embedding_weights", "hidden/kernel", "logits/kernel", "linear/bias"}


def sgd():
    return v1.train.GradientDescentOptimizer(0.2)


TABLE = {
    **{name: {"optimizer": name, "learning_rate": 0.05} for name in optimizers.NAMES},
    "Adagrad": {"learning_rate": schedules.Warmup(schedules.Cosine(0.3, 40), 3)},
    "Ftrl": {"optimizer": "Ftrl", "learning_rate": 0.5},
    "SGD": {"optimizer": "SGD", "learning_rate": 0.2, "average_decay": None},
    "keras": {"optimizer": lambda: tf.keras.optimizers.RMSprop(0.05)},
    "wide and deep": {"optimizer": "Adam", "learning_rate": 0.05, "linear_optimizer": "Adam"},
    "clip by norm": {"optimizer": extenders.clip_gradients_by_norm(sgd(), 1.0)},
    "clip each": {"optimizer": extenders.clip_each_gradient_by_norm(sgd(), 1.0)},
    "clip by value": {"optimizer": extenders.clip_gradients_by_value(sgd(), -1.0, 1.0)},
    "multiply": {"optimizer": extenders.multiply_gradients(sgd(), {"linear/bias": 0.5})},
    "accumulate": {"optimizer": extenders.accumulate_gradients(sgd(), 2)},
    "skip": {"optimizer": extenders.check_gradients(optimizers.AdamWOptimizer(0.05), "skip")},
    "average": {"optimizer": estkit.MovingAverageOptimizer(sgd(), 0.5)},
}


def train_until(run, step):
    while run.global_step < step:
        run.step()


@pytest.mark.parametrize("name", TABLE)
def test_learns_checkpoints_resumes_copies_and_exports(tmp_path, name):
    held_out = support.batch(1000, 64)
    with support.trainer(tmp_path / "first", **copy.deepcopy(TABLE[name])) as run:
        before = run.session.run(run.spec.loss, run.feed(held_out))
        train_until(run, 7)
        run.save()
        shutil.copytree(tmp_path / "first", tmp_path / "second")
        train_until(run, 20)
        assert run.session.run(run.spec.loss, run.feed(held_out)) < before / 2
        unbroken = support.read_checkpoint(run.save())
    with support.trainer(tmp_path / "second", **copy.deepcopy(TABLE[name])) as run:
        assert run.global_step == 7
        train_until(run, 20)
        support.assert_same(support.read_checkpoint(run.save()), unbroken)

    estimator = tf.estimator.Estimator(
        support.model_fn, str(tmp_path / "second"), support.run_config(), TABLE[name]
    )
    exported = support.read_export(estimator.export_saved_model(str(tmp_path), support.receiver_fn))
    support.assert_same(exported, {key: unbroken[key] for key in (*WEIGHTS, "global_step")})
    if name != "SGD":
        assert not np.array_equal(exported["hidden/kernel"], unbroken["hidden/kernel" + SHADOW])

"""ExportHook, on a model whose one weight counts the steps."""

import pytest
import tensorflow as tf

import estkit
from estkit import export

v1 = tf.compat.v1
RECEIVER_FN = export.raw_receiver_fn([tf.feature_column.numeric_column("x")])


def model_fn(features, mode):
    step = v1.train.get_global_step()
    predictions = {"step": features["x"][:, 0] + tf.cast(step, tf.float32)}
    return tf.estimator.EstimatorSpec(mode, predictions, tf.constant(0.0), step.assign_add(1))


def train(estimator, steps, *hooks):
    estimator.train(lambda: {"x": tf.zeros([1, 1])}, hooks, steps=steps)


def exported_steps(directory):
    folders = sorted(directory.iterdir())
    return [estkit.Predictor(folder).predict([{"x": 0}])[0]["step"] for folder in folders]


def test_exports_each_checkpoint_and_the_last_step_once(tmp_path):
    config = tf.estimator.RunConfig(save_checkpoints_steps=4)
    estimator = tf.estimator.Estimator(model_fn, tmp_path, config)
    hook = export.ExportHook(estimator, RECEIVER_FN, exports_to_keep=2)
    train(estimator, 6, hook)
    assert exported_steps(tmp_path / "export" / "latest") == [4, 6]
    train(estimator, 4, hook)
    assert exported_steps(tmp_path / "export" / "latest") == [6, 10]


def test_warns_when_the_last_step_is_saved_too_late(tmp_path, caplog):
    estimator = tf.estimator.Estimator(model_fn, tmp_path)
    saver = v1.train.CheckpointSaverHook(str(tmp_path), save_steps=100)
    train(estimator, 2, export.ExportHook(estimator, RECEIVER_FN), saver)
    assert "Step 2 has no checkpoint and was not exported" in caplog.text
    with pytest.raises(estkit.UsageError, match="Export its checkpoint"):
        export.find_export(tmp_path)

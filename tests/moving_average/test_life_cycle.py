"""Averaging from the first step to the export, and across changes of mind."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit.moving_average import raw_checkpoint
from tests.optimizers import support
from tests.optimizers.support import SHADOW, read_checkpoint, v1

WARM_STARTS = 2


class Recorder(v1.train.SessionRunHook):
    """Keeps the weights before training and after each step."""

    def begin(self):
        self.history = []
        self._weights = {v.op.name: v for v in v1.trainable_variables()}

    def after_create_session(self, session, coord):
        self.history.append(session.run(self._weights))

    def after_run(self, context, values):
        self.history.append(context.session.run(self._weights))


def points(first=0):
    def input_fn():
        x = np.random.default_rng(0).normal(size=(20, 4, 2)).astype("f")[first:]
        return tf.data.Dataset.from_tensor_slices(({"x": x}, np.int32(x.sum(2) > 0)))

    return input_fn


def receiver_fn(width=2):
    inputs = {"x": v1.placeholder(tf.float32, [None, width])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def dnn(directory):
    config = support.run_config(save_checkpoints_steps=5, keep_checkpoint_max=2)
    params = {"hidden_units": [3], "optimizer": "Adam", "learning_rate": 0.05, "dropout": 0.2}
    return tf.estimator.Estimator(estkit.dnn_model_fn, str(directory), config, params)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A DNN after 20 steps, and its weights at every step."""
    estimator, recorder = dnn(tmp_path_factory.mktemp("dnn")), Recorder()
    estimator.train(points(), hooks=[recorder])
    return estimator, {
        name: [step[name] for step in recorder.history] for name in recorder.history[0]
    }


@pytest.mark.parametrize("exporter", ["LatestExporter", "FinalExporter", "BestExporter"])
def test_exports_hold_the_numpy_average_and_no_slots(trained, tmp_path, exporter):
    estimator, history = trained
    export = getattr(tf.estimator, exporter)("name", receiver_fn).export(
        estimator, str(tmp_path), estimator.latest_checkpoint(), {"loss": 1.0}, True
    )
    exported = support.read_export(export)
    averages = {name: support.average(weights) for name, weights in history.items()}
    support.assert_same(exported, {**averages, "global_step": 20}, 1e-6)
    assert all(abs(exported[name] - weights[-1]).max() > 1e-3 for name, weights in history.items())


def test_raw_weights_can_be_exported_for_comparison(trained, tmp_path):
    estimator, history = trained
    raw = raw_checkpoint(estimator.model_dir, tmp_path / "raw")
    export = estimator.export_saved_model(str(tmp_path), receiver_fn, checkpoint_path=raw)
    last = {name: weights[-1] for name, weights in history.items()}
    support.assert_same(support.read_export(export), {**last, "global_step": 20})
    with pytest.raises(estkit.UsageError, match="would overwrite"):
        raw_checkpoint(estimator.latest_checkpoint(), estimator.model_dir)
    with pytest.raises(estkit.UsageError, match="no checkpoint"):
        raw_checkpoint(tmp_path, tmp_path / "raw")


def test_7_steps_a_move_and_13_steps_equal_20(trained, tmp_path):
    dnn(tmp_path / "before").train(points(), steps=7)
    shutil.move(tmp_path / "before", tmp_path / "after")
    dnn(tmp_path / "after").train(points(first=7))
    support.assert_same(read_checkpoint(tmp_path / "after"), read_checkpoint(trained[0].model_dir))
    kept = sorted(path.name for path in (tmp_path / "after").glob("*.index"))
    assert kept == ["model.ckpt-17.index", "model.ckpt-20.index"]


@pytest.mark.parametrize("rows", [6, 40_000])
def test_averaging_and_partitioning_change_between_runs(tmp_path, rows):
    with support.trainer(tmp_path / "plain", rows=rows, average_decay=None) as run:
        history = [run.weights()]
        for _ in range(9):
            run.step()
            history.append(run.weights())

    def train_3_steps(**params):
        with support.trainer(tmp_path, rows=rows, **params) as run:
            run.train(3)
            return read_checkpoint(run.save())

    train_3_steps(average_decay=None, parts=3)
    switched_on = train_3_steps(parts=2)
    switched_off = train_3_steps(average_decay=None)
    for name in history[0]:
        expected = support.average([weights[name] for weights in history[3:7]], first_update=4)
        np.testing.assert_allclose(switched_on[name], expected, atol=1e-6)
        np.testing.assert_allclose(switched_off[name], history[9][name], atol=1e-6)
        assert name + SHADOW not in switched_off


def wide_input_fn():
    x = np.random.default_rng(0).normal(3, 2, (4, 8, 1000)).astype("f")
    return tf.data.Dataset.from_tensor_slices(({"x": x}, np.int32(x[..., 0] > 3)))


def wide_dnn(directory, **options):
    """Has batch norm and a kernel of 800,000 elements, large enough for initialisers to race."""
    params = {"hidden_units": [800], "batch_norm": True}
    config = support.run_config(tf_random_seed=None)
    return tf.estimator.Estimator(estkit.dnn_model_fn, str(directory), config, params, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    estimator = wide_dnn(tmp_path_factory.mktemp("source")).train(wide_input_fn)
    return estimator, estimator.evaluate(wide_input_fn)["loss"]


def test_batch_norm_statistics_move_and_reach_the_export(source, tmp_path):
    estimator, _ = source
    export = estimator.export_saved_model(str(tmp_path), lambda: receiver_fn(1000))
    exported = support.read_export(export)
    for statistic, start in (("moving_mean", 0), ("moving_variance", 1)):
        (name,) = (name for name in exported if name.endswith(statistic))
        assert (exported[name] != start).mean() > 0.5
        np.testing.assert_array_equal(exported[name], estimator.get_variable_value(name))


@pytest.mark.parametrize("attempt", range(WARM_STARTS))
def test_a_warm_start_scores_what_its_source_scored(source, tmp_path, attempt):
    estimator, loss = source
    which = [".*"] if attempt % 2 else ".*"  # Every variable, or the trainable ones.
    warm = wide_dnn(
        tmp_path, warm_start_from=tf.estimator.WarmStartSettings(estimator.model_dir, which)
    )
    if which == ".*":
        assert warm.evaluate(wide_input_fn)["loss"] == loss
    warm.train(lambda: wide_input_fn().take(0))
    assert warm.evaluate(wide_input_fn)["loss"] == loss
    loaded, served = read_checkpoint(tmp_path), read_checkpoint(estimator.model_dir)
    averaged = [name for name in served if name + SHADOW in served]
    assert max(served[name].size for name in averaged) == 800_000
    for name in averaged:
        np.testing.assert_array_equal(loaded[name], served[name])
        np.testing.assert_array_equal(loaded[name + SHADOW], served[name])


def test_a_lazily_averaged_table_is_warm_started(tmp_path):
    params = {"rows": 200_000, "parts": 2}
    with support.trainer(tmp_path / "source", **params) as run:
        run.train(3)
        served = read_checkpoint(run.save())["embedding_weights"]
    settings = tf.estimator.WarmStartSettings(str(tmp_path / "source"), [".*"])
    estimator = tf.estimator.Estimator(
        support.model_fn, str(tmp_path), support.run_config(), params, settings
    )
    final = read_checkpoint(estimator.train(support.input_fn(batches=1)).model_dir)
    expected = support.average([served, final["embedding_weights" + SHADOW]], first_update=4)
    np.testing.assert_allclose(final["embedding_weights"], expected, atol=1e-6)

"""The parts of tf.contrib that only rearrange arguments, and so need no `--tf1`."""

import json

import pytest
import tensorflow as tf

from estkit.errors import UsageError
from estkit.tf1.contrib import data, distribute, learn, predictor

v1 = tf.compat.v1


def test_strategies_use_the_cpu_when_told_of_no_gpus(monkeypatch):
    cluster = {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}  # Nothing connects to them.
    task = {"type": "worker", "index": 0}
    with tf.Graph().as_default():
        [device] = distribute.MirroredStrategy(num_gpus=0).extended.worker_devices
        assert device.endswith("CPU:0")
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
        assert distribute.ParameterServerStrategy().extended.parameter_devices == (
            "/job:ps/task:0",
        )
    with pytest.raises(UsageError, match="only one of"):
        distribute.MirroredStrategy(["/cpu:0"], num_gpus=1)


def test_run_config_keeps_its_master_through_replace():
    config = learn.RunConfig("local", 2).replace(model_dir="elsewhere")
    assert (config.master, config.save_checkpoints_secs) == ("local", 600)
    assert config.tf_config.intra_op_parallelism_threads == 2


def test_read_batch_features_reads_in_order_when_told_to(tmp_path):
    path = str(tmp_path / "rows")
    with tf.io.TFRecordWriter(path) as writer:
        for value in range(5):
            example = tf.train.Example()
            example.features.feature["x"].int64_list.value.append(value)
            writer.write(example.SerializeToString())
    with tf.Graph().as_default(), v1.Session() as session:
        spec = {"x": tf.io.FixedLenFeature([], tf.int64)}
        batch = data.read_batch_features(path, 3, spec, randomize_input=False, num_epochs=1)
        assert [session.run(batch["x"]).tolist() for _ in range(2)] == [[0, 1, 2], [3, 4]]


def test_a_predictor_takes_tensor_names_and_explains_wrong_keys(tmp_path):
    path = tmp_path / "export"
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, name="x")
        v1.saved_model.simple_save(session, str(path), {"size": x}, {"y": tf.add(x, x, "twice")})
    by_name = predictor.from_saved_model(path, None, None, {"a": "x:0"}, {"b": "twice:0"})
    assert by_name({"a": 2}) == {"b": 4}
    with pytest.raises(UsageError, match=r"no input 'sizes'\. Did you mean 'size'"):
        predictor.from_saved_model(path)({"sizes": 1})
    with pytest.raises(UsageError, match="no signature 'predict'"):
        predictor.from_saved_model(path, "predict")

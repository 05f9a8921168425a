"""RunConfig under each kind of TF_CONFIG. On TensorFlow 2.15 these check the original itself."""

import json
from types import SimpleNamespace

import pytest
import tensorflow as tf

from tests.bridge.programs import line

# Nothing connects to these addresses.
CHIEF, W0, W1, PS0, PS1, EVALUATOR = (f"127.0.0.1:{port}" for port in range(1, 7))
SERVERS = {"chief": [CHIEF], "worker": [W0, W1], "ps": [PS0, PS1]}
MASTER = {"master": [CHIEF], "worker": [W0, W1], "ps": [PS0]}
WORKERS = {"worker": [W0, W1]}
EVERY_JOB = ["/job:ps", "/job:worker", "/job:chief", "/job:master"]

LOCAL = {
    "task_type": "worker",
    "task_id": 0,
    "is_chief": True,
    "master": "",
    "evaluation_master": "",
    "num_worker_replicas": 1,
    "num_ps_replicas": 0,
    "global_id_in_cluster": 0,
    "service": None,
    "cluster": {},
    "device_filters": None,
}


def task(cluster, job, index, **extra):
    return {"cluster": cluster, "task": {"type": job, "index": index}, **extra}


def case(cluster, job, index, global_id, device_filters, **extra):
    expected = {
        "task_type": job,
        "task_id": index,
        "is_chief": global_id == 0,
        "master": f"grpc://{cluster[job][index]}",
        "num_worker_replicas": 3,
        "num_ps_replicas": len(cluster["ps"]),
        "global_id_in_cluster": global_id,
        "cluster": cluster,
        "device_filters": device_filters,
    }
    return task(cluster, job, index, **extra), LOCAL | expected | extra


CASES = {
    "empty": ({}, LOCAL),
    "local_task": ({"task": {"type": "worker", "index": 0}}, LOCAL),
    "session_master": ({"session_master": f"grpc://{W0}"}, LOCAL | {"master": f"grpc://{W0}"}),
    "chief": case(SERVERS, "chief", 0, 0, ["/job:ps", "/job:chief"], service={"key": 1}),
    "worker": case(SERVERS, "worker", 1, 2, ["/job:ps", "/job:worker/task:1"]),
    "ps": case(SERVERS, "ps", 1, 4, EVERY_JOB),
    "evaluator": (
        task(SERVERS, "evaluator", 0),
        LOCAL
        | {"task_type": "evaluator", "is_chief": False}
        | {"num_worker_replicas": 0, "global_id_in_cluster": None},
    ),
    "master": case(MASTER, "master", 0, 0, ["/job:ps", "/job:master"]),
    "masters_worker": case(MASTER, "worker", 0, 1, ["/job:ps", "/job:worker/task:0"]),
}
COORDINATED = ("chief", "worker", "ps", "evaluator")


@pytest.fixture(scope="module")
def strategy():
    return tf.distribute.MirroredStrategy(["/cpu:0"])


@pytest.fixture
def make_config(monkeypatch):
    def make(tf_config, **arguments):
        monkeypatch.setenv("TF_CONFIG", json.dumps(tf_config))
        return tf.estimator.RunConfig(**arguments)

    return make


def experimental(**settings):
    unset = dict.fromkeys(["train_distribute", "eval_distribute", "remote_cluster"])
    return {"experimental_distribute": SimpleNamespace(**unset | settings)}


def describe(config):
    session = config.session_config
    return {name: getattr(config, name, None) for name in LOCAL} | {
        "cluster": tf.train.ClusterSpec(config.cluster_spec).as_dict(),
        "device_filters": session and list(session.device_filters),
    }


@pytest.mark.parametrize("name", CASES)
def test_without_a_training_strategy_the_role_is_read_at_once(make_config, strategy, name):
    tf_config, expected = CASES[name]
    assert describe(make_config(tf_config)) == expected
    assert describe(make_config(tf_config, eval_distribute=strategy)) == expected


@pytest.mark.parametrize("name", CASES)
def test_with_a_training_strategy_the_role_is_left_to_the_coordinator(make_config, strategy, name):
    tf_config, expected = CASES[name]
    if name in COORDINATED:
        expected = LOCAL | {"cluster": SERVERS}
    for arguments in ({"train_distribute": strategy}, experimental(train_distribute=strategy)):
        config = make_config(tf_config, **arguments)
        assert config.train_distribute is strategy
        assert describe(config) == describe(config.replace(tf_random_seed=1)) == expected


def test_a_cluster_with_no_chief_needs_a_strategy(make_config, strategy):
    config = make_config(task(WORKERS, "worker", 1), train_distribute=strategy)
    assert describe(config) == LOCAL | {"cluster": WORKERS}
    with pytest.raises(ValueError, match='must have one "chief"'):
        make_config(task(WORKERS, "worker", 1), eval_distribute=strategy)


def test_a_remote_cluster_stands_in_for_tf_config(make_config, strategy):
    arguments = experimental(train_distribute=strategy, remote_cluster=WORKERS)
    assert describe(make_config({}, **arguments)) == LOCAL | {"cluster": WORKERS}
    with pytest.raises(ValueError, match="remote_cluster"):
        make_config(task(SERVERS, "chief", 0), **arguments)


@pytest.mark.parametrize("name", ["train_distribute", "eval_distribute"])
def test_a_strategy_given_twice_is_refused(make_config, strategy, name):
    with pytest.raises(ValueError, match=f"experimental_distribute.{name}"):
        make_config({}, **{name: strategy}, **experimental(**{name: strategy}))


def test_a_coordinated_task_may_not_call_train_or_evaluate_itself(make_config, strategy, tmp_path):
    config = make_config(
        task(SERVERS | {"evaluator": [EVALUATOR]}, "chief", 0),
        model_dir=str(tmp_path),
        train_distribute=strategy,
        eval_distribute=strategy,
    )
    estimator = tf.estimator.Estimator(line.model_fn, config=config)
    for method in (estimator.train, estimator.evaluate):
        with pytest.raises(ValueError, match="train_and_evaluate"):
            method(lambda: line.batches(1), steps=1)

"""Strategies on real servers, all on loopback. On TensorFlow 2.15 these check the original."""

import contextlib
import json
import socket

import pytest
import tensorflow as tf

from tests.bridge import support
from tests.bridge.programs import line

pytestmark = pytest.mark.slow


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]


def test_two_all_reduce_processes_equal_one_on_the_global_batch(tmp_path):
    cluster = {"worker": free_addresses(2)}
    program = [*support.ESTKIT_RUN, support.PROGRAMS / "all_reduce_worker.py", tmp_path]
    with contextlib.ExitStack() as stack:
        workers = []
        for index in range(2):
            tf_config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            workers.append(support.start(*program, TF_CONFIG=json.dumps(tf_config)))
            stack.callback(workers[-1].kill)
        first, second = map(support.report, workers)

    w = pytest.approx(line.expected_w([1, 2], steps=5))
    assert first == {"id": 0, "chief": True, "workers": 2, "w": w}
    assert second == {"id": 1, "chief": False, "workers": 2, "w": w}
    assert tf.train.load_variable(str(tmp_path), "w") == w


@pytest.fixture(scope="module")
def addresses():
    return free_addresses(5)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, addresses):
    program = [*support.ESTKIT_RUN, support.PROGRAMS / "one_process_cluster.py"]
    return support.report(support.start(*program, tmp_path_factory.mktemp("jobs"), *addresses))


def test_two_mirrored_replicas_equal_one_on_the_global_batch(jobs):
    assert jobs["mirrored"]["w"] == pytest.approx(line.expected_w([1, 2], steps=5))


def test_a_client_trains_and_evaluates_on_a_remote_cluster(jobs):
    w = line.expected_w([2], steps=5)
    assert jobs["remote_cluster"] == pytest.approx({"w": w, "mae": 2 * abs(3 - w)}, rel=1e-5)


def test_a_chief_trains_on_a_parameter_server_and_the_evaluator_stays_apart(jobs, addresses):
    assert jobs["parameter_server"]["w"] == pytest.approx(line.expected_w([2], steps=5))
    chief, evaluator = jobs["parameter_server"]["roles"]
    assert chief.pop("device").startswith("/job:ps/")
    assert chief == {"task": ["chief", 0, 0], "sizes": [1, 1], "master": f"grpc://{addresses[0]}"}
    assert evaluator == {
        "task": ["evaluator", 0, None],
        "sizes": [0, 0],
        "master": "",
        "device": "",
    }

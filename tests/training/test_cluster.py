import dataclasses
import json
import logging
import threading
import time

import pytest
import tensorflow as tf

from estkit import UsageError, training
from estkit.training import checkpoints
from estkit.training.job import Follower, Leader, Phase, await_preparation, preparing
from estkit.training.signals import StopRequest
from tests.training import toy
from tests.training.processes import exit_code, loopback_cluster, tf_config, until

pytestmark = pytest.mark.slow

FOREVER = 10**9


def task(directory, options, strategy=training.strategy):
    """Fits on batches of 1, and leaves its Position and its result in files."""
    name = training.role().name
    logging.getLogger("estkit").addHandler(logging.FileHandler(directory / "warnings"))

    def ones(position):
        (directory / f"{name}.position").write_text(json.dumps(dataclasses.astuple(position)))
        return toy.batches(tf.data.Dataset.from_tensors(1).repeat())

    model = toy.estimator(
        directory / "model", train_distribute=strategy(), save_checkpoints_steps=100
    )
    result = toy.fit(model, train_input=ones, **options)
    (directory / f"{name}.result").write_text(json.dumps(result and dataclasses.asdict(result)))


def stock_strategy():
    return tf.distribute.MultiWorkerMirroredStrategy()


def read(directory, name):
    return json.loads((directory / name).read_text())


def assert_all_exit_cleanly(tasks):
    assert {name: exit_code(each) for name, each in tasks.items()} == dict.fromkeys(tasks, 0)


def test_the_evaluator_stops_a_job_early_and_every_task_exits(tmp_path, processes):
    cluster = loopback_cluster(chief=1, worker=1, ps=1, evaluator=1)
    tasks = processes.start_cluster(cluster, task, tmp_path, {"max_steps": FOREVER, "patience": 2})
    assert_all_exit_cleanly(tasks)
    assert not (tmp_path / "warnings").read_text()
    result = read(tmp_path, "chief-0.result")
    assert result["stop"] == "patience"
    assert [entry["step"] > result["best_step"] for entry in result["history"]].count(True) == 2
    assert result["metrics"]["valid"]["weight"] == toy.weight(result["best_checkpoint"])
    assert read(tmp_path, "chief-0.position") == [0, 0, 2, 0.5]
    assert [read(tmp_path, f"{name}.result") for name in tasks][1:] == [None] * 3
    [events] = (tmp_path / "model/eval_valid").iterdir()
    assert events.name.endswith(f".{tasks['evaluator-0'].pid}")


def test_an_evaluator_that_the_cluster_does_not_list_takes_over(tmp_path, processes):
    cluster, options = loopback_cluster(chief=1), {"max_steps": FOREVER}
    tasks = processes.start_cluster(cluster, task, tmp_path, options)
    until(lambda: (tmp_path / "model/best/scores.json").exists() or tasks["chief-0"].exitcode)
    late = processes.start(task, tmp_path, options, config=tf_config(cluster, "evaluator"))
    until(lambda: list(tmp_path.glob(f"model/eval_valid/*.{late.pid}")) or not late.is_alive())
    tasks["chief-0"].terminate()
    assert_all_exit_cleanly({**tasks, "evaluator-0": late})
    assert len(list(tmp_path.glob("model/eval_valid/*"))) == 2
    steps = [entry["step"] for entry in read(tmp_path, "model/best/scores.json")["history"]]
    assert steps == sorted(set(steps))


def test_workers_in_lockstep_stop_together_on_one_signal_and_resume(tmp_path, processes):
    cluster = loopback_cluster(worker=2)
    tasks = processes.start_cluster(cluster, task, tmp_path, {"max_steps": FOREVER})
    until(lambda: checkpoints.current_step(tmp_path / "model") or tasks["worker-0"].exitcode)
    tasks["worker-1"].terminate()
    assert_all_exit_cleanly(tasks)
    stopped = read(tmp_path, "worker-0.result")
    assert stopped["stop"] == "signal"

    # The first job's last word is still in the directory, and must not end this one.
    step = stopped["global_step"]
    arguments = tmp_path, {"max_steps": step + 25}, stock_strategy
    assert_all_exit_cleanly(processes.start_cluster(cluster, task, *arguments))
    assert read(tmp_path, "worker-1.position") == [step, 1, 2, 1]
    assert read(tmp_path, "worker-0.result")["history"][-1]["step"] == step + 25
    assert toy.weight(tmp_path / "model") == 2 * (step + 25)


def mirrored(directory):
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    for max_steps in (15, 25):
        model = toy.estimator(
            directory,
            train_distribute=tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
            session_config=tf.compat.v1.ConfigProto(device_count={"CPU": 2}),
        )
        toy.fit(model, max_steps=max_steps)


def test_mirrored_replicas_resume_from_their_place_in_the_data(tmp_path, processes):
    assert exit_code(processes.start(mirrored, tmp_path)) == 0
    assert toy.weight(tmp_path / "model.ckpt-25") == toy.total(50)
    assert toy.weight(tmp_path / "best/model.ckpt-10") == toy.total(20)


def test_followers_ignore_an_old_ending_and_learn_of_a_failure(tmp_path):
    cluster = loopback_cluster(chief=1, ps=1)
    chief, server = training.Role("chief", 0, cluster), training.Role("ps", 0, cluster)
    errors = []

    def follow(job):
        try:
            with job:
                until(lambda: job.poll() is Phase.ENDED)
        except UsageError as error:
            errors.append(str(error))

    for attempt in range(2):
        follower = Follower(tmp_path, server)
        assert follower.poll() is Phase.STARTING
        thread = threading.Thread(target=follow, args=(follower,))
        thread.start()
        with pytest.raises(OSError, match="attempt"), Leader(tmp_path, chief, StopRequest()):
            raise OSError(f"attempt {attempt}")
        thread.join()
    assert errors == ["The chief failed: attempt 0", "The chief failed: attempt 1"]


def test_a_task_that_starts_after_the_chief_has_failed_soon_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr("estkit.training.job._LEAVE_SECONDS", 0)
    cluster = loopback_cluster(chief=1, worker=1)
    chief, worker = (training.Role(kind, 0, cluster) for kind in cluster)
    with pytest.raises(OSError, match="no data"), preparing(tmp_path, chief):
        raise OSError("no data")
    assert not Follower(tmp_path, worker).chief_has_failed()  # A new chief may be on its way.
    monkeypatch.setattr("estkit.training.job._RESTART_SECONDS", -1)
    with pytest.raises(UsageError, match="The chief failed: no data"):
        await_preparation(tmp_path / "run.json", worker)
    with pytest.raises(UsageError, match="no data"), Follower(tmp_path, worker) as job:
        job.await_start(StopRequest(), timeout=60)


def test_an_unlisted_evaluator_that_missed_the_job_goes_home(tmp_path, monkeypatch):
    monkeypatch.setattr("estkit.training.job._LEAVE_SECONDS", 0)
    cluster = loopback_cluster(chief=1)
    with Leader(tmp_path, training.Role("chief", 0, cluster), StopRequest()):
        pass
    follower = Follower(tmp_path, training.Role("evaluator", 0, cluster))
    follower.await_start(StopRequest(), timeout=0)
    assert follower.phase is Phase.ENDED


def test_waiting_for_the_chief(tmp_path):
    worker = training.Role("worker", 0, loopback_cluster(chief=1, worker=1))
    with pytest.raises(UsageError, match="chief did not start"):
        Follower(tmp_path, worker).await_start(StopRequest(), timeout=0)
    with pytest.raises(UsageError, match="did not appear"):
        training.wait_for(tmp_path / "schema", timeout=0)
    threading.Thread(target=lambda: time.sleep(0.05) or (tmp_path / "schema").touch()).start()
    training.wait_for(tmp_path / "schema")
    assert (tmp_path / "schema").exists()


@pytest.mark.parametrize(
    ("counts", "name", "message"),
    [
        ({"chief": 1, "worker": 1}, None, 'Add a "ps" task'),
        ({"chief": 1, "worker": 1}, "mirrored", 'Add a "ps" task'),
        ({"chief": 1, "ps": 1}, "mirrored", "without a strategy"),
        ({"chief": 1}, "mirored", "Did you mean 'mirrored'"),
    ],
)
def test_a_cluster_that_would_not_share_a_model_is_refused(
    tmp_path, monkeypatch, counts, name, message
):
    monkeypatch.setenv("TF_CONFIG", tf_config(loopback_cluster(**counts), "chief"))
    with pytest.raises(UsageError, match=message):
        toy.fit(toy.estimator(tmp_path, train_distribute=name and training.strategy(name)))

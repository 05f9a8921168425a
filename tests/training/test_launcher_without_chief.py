"""Kubeflow allows a job of workers and parameter servers alone."""

import pytest

from estkit import UsageError, pipeline, training
from estkit.export import find_export
from tests.stored import examples
from tests.training.processes import exit_code, loopback_cluster

pytestmark = pytest.mark.slow


def task(folder):
    settings = {"hidden_units": [4], "max_steps": 30, "ignore": ["tokens", "series"]}
    result = pipeline.train(folder / "train.jsonl", "label", folder / "model", **settings)
    if result:
        (folder / "leaders").write_text(f"{training.role().name} {result.global_step >= 30}")


def test_worker_0_leads(tmp_path, processes):
    examples.write(tmp_path / "train.jsonl", examples.rows("binary"))
    tasks = processes.start_cluster(loopback_cluster(worker=2, ps=1), task, tmp_path)
    assert [exit_code(each) for each in tasks.values()] == [0, 0, 0]
    assert (tmp_path / "leaders").read_text() == "worker-0 True"
    assert find_export(tmp_path / "model")


def trees_task(folder):
    settings = {"model": "trees", "max_steps": 30, "ignore": ["tokens"]}
    if pipeline.train(folder / "train.jsonl", "label", folder / "model", **settings):
        (folder / training.role().name).touch()


def test_the_leader_grows_trees_alone(tmp_path, processes):
    examples.write(tmp_path / "train.jsonl", examples.rows("binary"))
    tasks = processes.start_cluster(loopback_cluster(worker=2, ps=1), trees_task, tmp_path)
    assert [exit_code(each) for each in tasks.values()] == [0, 0, 0]
    assert [name for name in tasks if (tmp_path / name).exists()] == ["worker-0"]
    assert find_export(tmp_path / "model")


def task_on_bad_rows(folder):
    try:
        task(folder)
    except UsageError as error:
        (folder / training.role().name).write_text(str(error))


def test_a_leader_that_fails_before_training_sends_the_others_home(tmp_path, processes):
    examples.write(tmp_path / "train.jsonl", [{"x": 1, "label": "a"}, {"x": 2}])
    cluster = loopback_cluster(worker=2, ps=1, evaluator=1)
    tasks = processes.start_cluster(cluster, task_on_bad_rows, tmp_path)
    assert [exit_code(each) for each in tasks.values()] == [0] * 4
    own, *others = ((tmp_path / name).read_text() for name in tasks)
    assert others == [f"The chief failed: {own.splitlines()[0]}"] * 3

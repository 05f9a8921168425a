"""`estkit train` in real processes: a short form of benchmarks/crashes.py, which has the checks."""

import pytest

from benchmarks import crashes

pytestmark = pytest.mark.slow


def test_a_run_that_is_killed_ends_with_the_weights_of_one_that_is_not(tmp_path):
    crashes.kill_repeatedly(tmp_path, ["training", "saving", "resuming", "exporting"])


def test_a_cluster_exports_the_averages_and_every_task_exits_cleanly(tmp_path):
    assert crashes.run_cluster(tmp_path / "job", 200, with_kills=False) >= 200

import subprocess
import sys

import pytest

from estkit import UsageError, training
from tests.training.processes import tf_config

A, B = "127.0.0.1:1", "127.0.0.1:2"  # never contacted
FULL = {"worker": [A, B], "chief": [A], "ps": [A], "evaluator": [A]}


@pytest.mark.parametrize(
    ("config", "is_chief", "trainers", "shard"),
    [
        ("", True, 1, 0),
        ('{"cluster": {}}', True, 1, 0),
        (tf_config(FULL, "chief"), True, 3, 0),
        (tf_config(FULL, "worker", 0), False, 3, 1),
        (tf_config(FULL, "worker", "1"), False, 3, 2),
        (tf_config(FULL, "ps"), False, 3, None),
        (tf_config(FULL, "evaluator"), False, 3, None),
        (tf_config({"chief": [A]}, "evaluator"), False, 1, None),
        (tf_config({"worker": [A, B]}, "worker", 0), True, 2, 0),
        (tf_config({"worker": [A, B]}, "worker", 1), False, 2, 1),
        (tf_config({"master": [A], "worker": [B]}, "master"), True, 2, 0),
    ],
)
def test_role(monkeypatch, config, is_chief, trainers, shard):
    monkeypatch.setenv("TF_CONFIG", config)
    role = training.role()
    assert (role.is_chief, role.trainers) == (is_chief, trainers)
    assert shard is None or role.shard == shard


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{", "Cannot read TF_CONFIG"),
        ("[]", "Cannot read TF_CONFIG"),
        ('{"cluster": {"chief": []}}', "'task'"),
        (tf_config(FULL, "workers"), "Did you mean 'worker'"),
        (tf_config(FULL, "worker", 2), "worker-2, which its cluster lacks"),
        (tf_config({"chief": A}, "chief"), "must be a list"),
        (tf_config({"chief": [A, B]}, "chief"), "only one chief"),
        (tf_config({"ps": [A]}, "ps"), "neither a chief nor a worker"),
        (tf_config({"chief": [A]}, "evaluator", 1), "evaluator-1, which its cluster lacks"),
    ],
)
def test_bad_tf_config(monkeypatch, config, message):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(UsageError, match=message):
        training.role()


def test_the_light_parts_do_not_start_tensorflow():
    code = (
        "import sys; from estkit.training import role, lock, stop_signals, wait_for; role(); "
        "sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

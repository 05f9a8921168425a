"""The version matrix must never show a failed run as a pass."""

import subprocess
import sys
from pathlib import Path

import pytest

from estkit import bridge

SCRIPT = Path(__file__).parents[2] / "scripts" / "test_matrix.py"


@pytest.fixture
def matrix(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return __import__(SCRIPT.stem)


def test_there_is_a_row_for_every_release_that_the_bridge_calls_tested(matrix):
    minors = range(bridge.LAST_WITH_ESTIMATOR[1], bridge.NEWEST_TESTED[1] + 1)
    assert list(matrix.PYTHON_FOR_TENSORFLOW) == [f"2.{minor}" for minor in minors]


@pytest.mark.parametrize(
    ("status", "failures", "summary", "passed"),
    [
        (0, 0, "9 passed, 1 skipped", True),
        (1, 2, "7 passed, **2 failed**, 1 skipped", False),
        (2, 0, "**pytest exited with 2**", False),
        (-9, 0, "**pytest exited with -9**", False),
        (5, 0, "none selected", True),
    ],
)
def test_a_cell_follows_the_report_and_the_status(
    matrix, tmp_path, status, failures, summary, passed
):
    report = tmp_path / "report.xml"
    counts = f'tests="10" skipped="1" errors="0" failures="{failures}"'
    report.write_text(f"<testsuites><testsuite {counts}/></testsuites>")
    assert matrix.read_outcome(report, status) == matrix.Outcome(summary, passed)


def test_an_unknown_row_is_refused():
    result = subprocess.run([sys.executable, SCRIPT, "--rows=2.9"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "'2.9' is not one of 2.15" in result.stderr


def test_a_floor_becomes_a_pin_and_keeps_its_marker(matrix):
    assert matrix.at_floor("a>=1.4") == "a==1.4"
    assert matrix.at_floor("a>=2,<5; python_version >= '3'") == "a==2,<5; python_version >= '3'"
    with pytest.raises(ValueError, match="no floor"):
        matrix.at_floor("a<5; python_version >= '3'")


def test_the_floors_row_pins_the_dependencies_on_the_oldest_tensorflow(matrix, tmp_path):
    environment = matrix.environment_for("floors", tmp_path)
    assert environment.tensorflow == "2.15"
    assert "tensorflow==2.15.1" in environment.pins

"""A stand-in for ONNX Runtime shows what the real one would find, and sends nothing."""

import os
import subprocess
import sys

import pytest

STAND_IN = """
import os
print("loaded with", os.environ.get("ORT_DISABLE_TELEMETRY"))
disable_telemetry_events = lambda: print("events off")
"""


@pytest.mark.parametrize(
    ("setting", "first", "expected"),
    [
        (None, "", ["loaded with 1", "events off"]),
        (None, "import onnxruntime", ["loaded with None", "events off"]),
        ("0", "", ["loaded with 0"]),
    ],
)
def test_telemetry_is_off_unless_the_user_has_chosen(tmp_path, setting, first, expected):
    package = tmp_path / "onnxruntime"
    package.mkdir()
    (package / "__init__.py").write_text(STAND_IN)
    (package / "capi.py").write_text(
        "from unittest import mock\nonnxruntime_pybind11_state = mock.Mock()"
    )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment |= {"ORT_DISABLE_TELEMETRY": setting} if setting else {}
    program = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n{first}\n"
    program += "import estkit.export.onnx_session"
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.splitlines() == expected

"""What the bridge's tests share: the programs under programs/, and ways to run them."""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import estkit

PROGRAMS = Path(__file__).parent / "programs"
IS_BRIDGED = not importlib.metadata.version("tensorflow").startswith("2.15.")
HAS_KERAS_2 = not IS_BRIDGED or importlib.util.find_spec("tf_keras") is not None

bridged = pytest.mark.skipif(not IS_BRIDGED, reason="TensorFlow 2.15 needs no bridge")

# The arguments that follow are those of `estkit run`.
ESTKIT_RUN = ["-c", "import sys, estkit.cli.run_script as r; sys.exit(r.run(sys.argv[1:]))"]


def start(*arguments, cwd=None, **variables):
    """Starts Python with no Keras chosen, whatever this process was given."""
    dropped = ("TF_USE_LEGACY_KERAS", "PYTHONSAFEPATH")  # Bazel sets the second.
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    path = [str(Path(estkit.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """The exit code, standard output and standard error."""
    try:
        output, errors = process.communicate(timeout=180)
    finally:
        process.kill()
    return process.returncode, output, errors


def report(process):
    """The JSON on the last line of a successful program's output."""
    code, output, errors = finish(process)
    assert code == 0, errors[-5000:]
    return json.loads(output.splitlines()[-1])

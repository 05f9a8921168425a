import json
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

from estkit import training

pytestmark = pytest.mark.slow


def test_sigterm_saves_exports_and_does_not_pass_for_success(tmp_path):
    data, model = tmp_path / "data.csv", tmp_path / "model"
    data.write_text("x,y\n" + "".join(f"{i * 1.5},{'ab'[i % 2]}\n" for i in range(40)))
    flags = [f"--train_data={data}", "--label=y", f"--model_dir={model}", "--hidden_units=4"]
    command = [sys.executable, "-m", "estkit", "train", *flags, "--patience=0", "--epochs=50000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            training.wait_for(model / "checkpoint", timeout=120)
            process.terminate()
            result = json.loads(process.communicate(timeout=120)[0])
        finally:
            process.kill()
    assert (process.returncode, result["stop"]) == (128 + signal.SIGTERM, "signal")
    assert tf.train.latest_checkpoint(model).endswith(f"-{result['global_step']}")
    assert tf.saved_model.contains_saved_model(result["export_dir"])

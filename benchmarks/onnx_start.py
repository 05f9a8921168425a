"""Time and peak memory from a process's start to its first prediction, ONNX over SavedModel.

python benchmarks/onnx_start.py --data DATA_FOLDER [--repeats 5] [CASE ...]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from accuracy import estkit
from tasks import ADULT_COLUMNS, TASKS

PERSON = (
    *(39, "State-gov", 77516, "Bachelors", 13, "Never-married", "Adm-clerical", "Not-in-family"),
    *("White", "Male", 2174, 0, 40, "United-States", None),
)
QUESTION = {"text": "How far is it from Denver to Aspen ?"}
# Each case's data set, family and row.
CASES = {
    "table": ("adult", "dnn", dict(zip(ADULT_COLUMNS.split(","), PERSON, strict=True))),
    "series": ("vowels", "rnn", {"frames": [[0.1] * 12] * 15}),
    "words": ("trec", "rnn", QUESTION),
    "transformer": ("trec_300", "transformer", QUESTION),
}
PROGRAM = """
import json, sys, estkit
print(estkit.Predictor(sys.argv[1]).predict([json.loads(sys.argv[2])]), flush=True)
"""


def exports(task: str, family: str, data: Path, scratch: Path) -> tuple[Path, Path]:
    """The ONNX export and the SavedModel. The weights' values have no bearing on the cost."""
    train, _ = TASKS[task].files(data, scratch)
    model, onnx = scratch / "model", scratch / "onnx"
    flags = f"--model={family}", "--max_steps=10", *TASKS[task].train_flags
    estkit("train", f"--train_data={train}", f"--model_dir={model}", *flags)
    flags = f"--model_dir={model}", f"--export_dir={onnx}", "--format=onnx"
    subprocess.run(
        [sys.executable, "-m", "estkit", "export", *flags], check=True, stdout=subprocess.DEVNULL
    )
    return onnx, model


def measure(export: Path, row: object) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    command = [sys.executable, "-c", PROGRAM, str(export), json.dumps(row)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        if not process.stdout.readline():
            sys.exit(f"{export} gave no prediction.")
        seconds = time.perf_counter() - started
        _, _, usage = os.wait4(process.pid, 0)
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    options = parser.parse_args()
    print("| Model | ONNX | SavedModel | Time | Memory |\n|---|---|---|---|---|")
    for name in options.cases:
        task, family, row = CASES[name]
        with tempfile.TemporaryDirectory() as scratch:
            both = exports(task, family, options.data, Path(scratch))
            # In turns, so that a busy moment costs both alike.
            turns = [[measure(each, row) for each in both] for _ in range(options.repeats)]
        onnx, saved = (
            [statistics.median(values) for values in zip(*runs, strict=True)]
            for runs in zip(*turns, strict=True)
        )
        costs = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (onnx, saved))
        ratios = (f"{ours / theirs:.2f}" for ours, theirs in zip(onnx, saved, strict=True))
        print("|", " | ".join([name, *costs, *ratios]), "|", flush=True)


if __name__ == "__main__":
    main()

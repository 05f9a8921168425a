"""Test scores of `estkit train` with its default settings, as a Markdown table.

python benchmarks/accuracy.py --data DATA_FOLDER [--model transformer] [TASK ...]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tasks import TASKS, Task


def estkit(*arguments: str) -> dict[str, Any]:
    done = subprocess.run(
        [sys.executable, "-m", "estkit", *arguments], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


class Outcome(NamedTuple):
    """The test scores, and the times from the command's start to its export."""

    scores: dict[str, Any]
    seconds: float
    cpu_seconds: float


def run(task: Task, data: Path, seed: int, family: str = "auto") -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        train, test = task.files(data, Path(scratch))
        model = f"--model_dir={scratch}/model"
        before = os.times()
        flags = f"--seed={seed}", f"--model={family}", *task.train_flags
        estkit("train", f"--train_data={train}", model, *flags)
        *_, user, system, seconds = (a - b for a, b in zip(os.times(), before, strict=True))
        scores = estkit("evaluate", f"--data={test}", model, *task.test_flags)
        return Outcome(scores, seconds, user + system)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", default="auto")
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    options = parser.parse_args()
    print("| Data | Metric | Mean | Each seed | Longest run |\n|---|---|---|---|---|")
    for name in options.tasks:
        runs = [
            run(TASKS[name], options.data, seed, options.model) for seed in range(options.seeds)
        ]
        longest = max(each.seconds for each in runs)
        for metric in TASKS[name].metrics:
            values = [each.scores[metric] for each in runs]
            each = ", ".join(f"{value:.4f}" for value in values)
            mean = statistics.mean(values)
            print(f"| {name} | {metric} | {mean:.4f} | {each} | {longest:.0f} s |", flush=True)


if __name__ == "__main__":
    main()

"""Kills `estkit train` at bad moments, and checks that nothing comes of it.

    python benchmarks/crashes.py [--kills 50] [--cluster_steps 6000] [--seed 0]

First, one run is killed with SIGKILL again and again. It must end with the very bits of a run that
was left alone. Then a cluster on 127.0.0.1 loses a worker and a parameter server, and must finish.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import json
import multiprocessing
import os
import random
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
import tensorflow as tf

LIFETIME_SECONDS = 600
SHADOW = "/ExponentialMovingAverage"
SAVE_STEPS = 20

# When to kill: at most so many seconds after a new file of this pattern appears.
MOMENTS = {
    "starting": ("../*.log", 0.5),
    "resuming": ("events.*", 1.0),
    "training": ("model.ckpt-*.index", 0.1),
    "saving": ("model.ckpt-*_temp", 0.001),
    "scoring": ("best/*.index", 0.02),
    "exporting": ("export/**/temp-*", 0.15),
}

# Forking skips TensorFlow's import, which would take most of the time.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["estkit.training.run"])


class Job:
    """One `estkit train` command with dropout, clipping and averaging, and its processes."""

    def __init__(self, root: Path, max_steps: int, save_steps: int) -> None:
        root.mkdir(parents=True)
        self.root = root
        self.model_dir = root / "model"
        self.logs: dict[BaseProcess, Path] = {}
        _write_table(root / "table.csv")
        self.arguments = [
            *("train", f"--train_data={root / 'table.csv'}", "--label=label", "--seed=1"),
            *(f"--model_dir={self.model_dir}", f"--max_steps={max_steps}", "--patience=0"),
            *(f"--save_checkpoints_steps={save_steps}", "--batch_size=32", "--hidden_units=16"),
            *("--dropout=0.3", "--clip_norm=0.1", "--average_decay=0.99"),
        ]

    def start(self, tf_config: object = None) -> BaseProcess:
        log = self.root / f"{len(self.logs)}.log"
        log.touch()
        process = _processes.Process(target=_launch, args=(self.arguments, tf_config or {}, log))
        process.start()
        self.logs[process] = log
        return process

    def run_in_new_interpreter(self) -> None:
        command = [sys.executable, "-m", "estkit", *self.arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=LIFETIME_SECONDS)
        assert done.returncode == 0, done.stderr

    def wait(self, condition: Callable[[], object], process: BaseProcess) -> None:
        while not condition():
            assert process.is_alive(), f"It ended early:\n{self.logs[process].read_text()}"
            time.sleep(0.05)

    def finish(self, process: BaseProcess) -> None:
        process.join()
        assert process.exitcode == 0, self.logs[process].read_text()

    def step(self) -> int:
        newest = tf.train.get_checkpoint_state(self.model_dir)
        return int(newest.model_checkpoint_path.rpartition("-")[2]) if newest else 0

    def scores(self) -> dict:
        return json.loads((self.model_dir / "best/scores.json").read_text())

    def exported(self) -> dict[str, np.ndarray]:
        newest = max(self.model_dir.glob("export/best/[0-9]*"))
        return _tensors(newest / "variables/variables")

    def close(self) -> None:
        for process in self.logs:
            _kill(process)


def kill_repeatedly(root: Path, moments: Sequence[str], seed: int = 0) -> dict[str, int]:
    """Kills a run at each of `moments`. Returns how many kills left a half-written folder."""
    rng = random.Random(seed)
    max_steps = 3 * SAVE_STEPS * len(moments)
    reference = Job(root / "left_alone", max_steps, SAVE_STEPS)
    reference.run_in_new_interpreter()
    caught = {"saving": 0, "exporting": 0}
    pending = list(moments)

    def assert_as_reference() -> None:
        assert job.step() == max_steps
        np.testing.assert_equal(_tensors(job.model_dir), _tensors(reference.model_dir))
        np.testing.assert_equal(job.exported(), reference.exported())
        assert job.scores() == reference.scores()
        assert not [*job.model_dir.rglob("*temp*"), *job.model_dir.rglob("*unfinished")]

    with contextlib.closing(Job(root / "killed", max_steps, SAVE_STEPS)) as job:
        while pending:
            assert len(job.logs) < 3 * len(moments), f"Never saw the moment {pending[0]!r}."
            pattern, latest = MOMENTS[pending[0]]
            job.model_dir.mkdir(exist_ok=True)
            appeared, before = _watch(job.model_dir, pattern), job.step()
            process = job.start()
            while process.is_alive() and not appeared():
                time.sleep(latest / 5)
            time.sleep(rng.uniform(0, latest))
            _kill(process)
            if process.exitcode != -signal.SIGKILL:  # It got to the end first: begin another.
                job.finish(process)
                assert_as_reference()
                shutil.rmtree(job.model_dir)
                continue
            assert job.step() >= before
            if (moment := pending.pop(0)) in caught:
                caught[moment] += appeared()
            for export in job.model_dir.glob("export/best/[0-9]*"):
                # An export that has its name must be whole. It goes, so that there is another.
                np.testing.assert_equal(job.exported(), reference.exported())
                shutil.rmtree(export)
        job.finish(job.start())
    assert_as_reference()
    return caught


def run_cluster(root: Path, max_steps: int, *, with_kills: bool) -> int:
    """Runs a chief, a worker, two parameter servers and an evaluator. Returns the last step."""
    ports = _free_ports()
    cluster = {
        kind: [f"127.0.0.1:{next(ports)}" for _ in range(count)]
        for kind, count in {"chief": 1, "worker": 1, "ps": 2, "evaluator": 1}.items()
    }
    ports.close()
    with contextlib.closing(Job(root, max_steps, max_steps // 20)) as job:
        job.arguments.append("--norefit")  # So that the export is what the cluster trained.

        def start(kind: str, index: int) -> BaseProcess:
            return job.start({"cluster": cluster, "task": {"type": kind, "index": index}})

        def await_line(task: tuple[str, int], words: str) -> None:
            log = job.logs[tasks[task]]
            job.wait(lambda: words in log.read_text(), tasks[task])

        tasks = {(kind, i): start(kind, i) for kind in cluster for i in range(len(cluster[kind]))}
        if with_kills:
            for victim in (("worker", 0), ("ps", 1)):
                await_line(("worker", 0), "joins training")
                seen = job.step()
                job.wait(lambda at=seen: job.step() > at, tasks["chief", 0])
                _kill(tasks[victim])
                tasks[victim] = start(*victim)
            await_line(("chief", 0), "Lost a parameter server")
        for process in tasks.values():
            job.finish(process)

    scores = job.scores()
    assert scores["history"][-1]["step"] == job.step() >= max_steps
    best = _tensors(job.model_dir / f"best/model.ckpt-{scores['kept'][-1]['step']}")
    averaged = {name: value for name, value in job.exported().items() if name + SHADOW in best}
    assert averaged
    for name, value in averaged.items():
        np.testing.assert_array_equal(value, best[name])
        assert not np.array_equal(value, best[name + SHADOW]), f"{name} holds raw weights"
    return job.step()


def _launch(arguments: list[str], tf_config: object, log: Path) -> None:
    signal.alarm(LIFETIME_SECONDS)
    os.environ["TF_CONFIG"] = json.dumps(tf_config)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    multiprocessing.set_start_method("fork", force=True)  # or each kill is reported as a leak
    sys.argv = ["estkit", *arguments]
    runpy.run_module("estkit", run_name="__main__")


def _kill(process: BaseProcess) -> None:
    process.kill()
    process.join()


def _watch(directory: Path, pattern: str) -> Callable[[], bool]:
    """A test for whether something matches `pattern` that does not now, or has changed since."""

    def matches() -> set[tuple[Path, int]]:
        try:
            return {(path, path.stat().st_mtime_ns) for path in directory.glob(pattern)}
        except FileNotFoundError:
            return set()

    old = matches()
    return lambda: bool(matches() - old)


def _free_ports() -> Iterator[int]:
    with contextlib.ExitStack() as held:
        while True:
            yield held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]


def _tensors(checkpoint: Path) -> dict[str, np.ndarray]:
    reader = tf.train.load_checkpoint(str(checkpoint))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_dtype_map()}


def _write_table(path: Path) -> None:
    rng, lines = random.Random(0), ["x,y,colour,label"]
    for _ in range(1000):
        x, y, colour = rng.gauss(0, 1), rng.gauss(0, 1), rng.randrange(40)
        label = "yes" if x * y + colour % 2 + rng.gauss(0, 0.3) > 0.5 else "no"
        lines.append(f"{x:.3f},{y:.3f},c{colour},{label}")
    path.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--cluster_steps", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    kinds = list(MOMENTS)
    moments = [kinds[-1 - kill % len(kinds)] for kill in range(options.kills)]
    random.Random(options.seed).shuffle(moments)
    moments.sort(key=lambda moment: moment == "exporting")
    with tempfile.TemporaryDirectory() as root:
        if moments:
            started = time.monotonic()
            caught = kill_repeatedly(Path(root), moments, options.seed)
            print(f"Kills: {dict(collections.Counter(moments))}")
            print(f"Left a half-written folder: {caught}")
            print(f"Weights, export and scores are identical. {time.monotonic() - started:.0f} s")
        if options.cluster_steps:
            started = time.monotonic()
            step = run_cluster(Path(root, "cluster"), options.cluster_steps, with_kills=True)
            print(f"The cluster lost a worker and a parameter server, and reached step {step}.")
            print(
                f"All exited with 0; the averages are exported. {time.monotonic() - started:.0f} s"
            )


if __name__ == "__main__":
    main()

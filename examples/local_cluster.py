"""Runs an `estkit train` command as a cluster of five processes on this machine.

    python examples/local_cluster.py --train_data table.csv --label price --model_dir model

TensorFlow's ports are unauthenticated. Here they listen on 127.0.0.1 alone, which needs Linux.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

TASKS = {"chief": 1, "worker": 1, "ps": 2, "evaluator": 1}


def free_addresses() -> dict[str, list[str]]:
    with contextlib.ExitStack() as held:

        def address() -> str:
            listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            return f"127.0.0.1:{listener.getsockname()[1]}"

        return {kind: [address() for _ in range(count)] for kind, count in TASKS.items()}


def main(flags: list[str]) -> int:
    cluster = free_addresses()

    def start(kind: str, index: int) -> subprocess.Popen[bytes]:
        tf_config = {"cluster": cluster, "task": {"type": kind, "index": index}}
        return subprocess.Popen(
            [sys.executable, "-m", "estkit", "train", *flags],
            env={**os.environ, "TF_CONFIG": json.dumps(tf_config)},
        )

    chief, *others = [start(kind, i) for kind, count in TASKS.items() for i in range(count)]
    while chief.poll() is None:
        with contextlib.suppress(KeyboardInterrupt):  # The tasks get Ctrl-C too, and save first.
            time.sleep(0.2)
    for task in others:
        if chief.returncode:  # It may have refused the flags before it could tell the others.
            task.terminate()
        task.wait()
    return chief.returncode or int(any(task.returncode for task in others))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Real processes on loopback, forked from one that has already imported TensorFlow."""

import json
import multiprocessing
import os
import signal
import socket
import time
from contextlib import ExitStack

LIFETIME_SECONDS = 300

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["estkit.training.run"])


def loopback_cluster(**counts):
    with ExitStack() as stack:

        def address():
            held = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            return f"127.0.0.1:{held.getsockname()[1]}"

        return {kind: [address() for _ in range(count)] for kind, count in counts.items()}


def tf_config(cluster, kind, index=0):
    return json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})


def until(condition):
    deadline = time.monotonic() + LIFETIME_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def _main(config, function, args):
    signal.alarm(LIFETIME_SECONDS)
    os.environ["TF_CONFIG"] = config
    function(*args)


class Processes:
    """Starts functions as processes, and kills those still alive at the end."""

    def __init__(self):
        self.started = []

    def start(self, function, *args, config="{}"):
        process = _context.Process(target=_main, args=(config, function, args))
        process.start()
        self.started.append(process)
        return process

    def start_cluster(self, cluster, function, *args):
        return {
            f"{kind}-{index}": self.start(function, *args, config=tf_config(cluster, kind, index))
            for kind, addresses in cluster.items()
            for index in range(len(addresses))
        }

    def close(self):
        for process in self.started:
            process.kill()
            process.join()


def exit_code(process):
    process.join(LIFETIME_SECONDS)
    return process.exitcode

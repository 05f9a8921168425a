"""`estkit serve` under 32 clients that each send one row of Adult at a time.

python -m benchmarks.serving --data FOLDER [--seconds 10] [--rounds 3] [--requests 100000]
"""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import dataclasses
import gzip
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.tasks import ADULT_COLUMNS, TASKS

CLIENTS = 32
WARM_UP_REQUESTS = 1000
MEMORY_READINGS = 10
ESTKIT = [sys.executable, "-m", "estkit"]


@dataclasses.dataclass
class Load:
    """What the clients saw."""

    seconds: float = 0
    failures: int = 0
    latencies: list[float] = dataclasses.field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def __str__(self) -> str:
        median, p99 = 1000 * np.percentile(self.latencies, [50, 99])
        count = len(self.latencies)
        return f"{count:,} | {self.rate:,.0f} | {median:.1f} | {p99:.1f} | {self.failures}"


@dataclasses.dataclass
class Server:
    pid: int
    port: int

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) / 1024

    def state_of(self, version: str) -> str:
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/v1/models/model") as response:
            found = json.load(response)["model_version_status"]
        return next(each["state"] for each in found if each["version"] == version)

    def send(self, requests: Iterable[bytes], load: Load | None = None) -> Load:
        """Adds to `load`. A client sends its next request when it has the last one's answer."""
        load, shared = load or Load(), iter(requests)

        async def clients() -> None:
            await asyncio.gather(*(self._client(shared, load) for _ in range(CLIENTS)))

        started = time.perf_counter()
        asyncio.run(clients())
        load.seconds += time.perf_counter() - started
        return load

    async def _client(self, requests: Iterator[bytes], load: Load) -> None:
        # Bare streams, as an HTTP library would take more of the processor than the server does.
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            for request in requests:
                started = time.perf_counter()
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                length = head.partition(b"content-length: ")[2].partition(b"\r\n")[0]
                body = await reader.readexactly(int(length))
                load.latencies.append(time.perf_counter() - started)
                load.failures += not (head.startswith(b"HTTP/1.1 200") and b"probabilities" in body)


@contextlib.contextmanager
def serving(exports: Path, *flags: str) -> Iterator[Server]:
    command = [*ESTKIT, "serve", f"--model_dir={exports}", "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            for line in process.stderr:
                if port := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    break
                print(line, end="", file=sys.stderr)
            else:
                sys.exit("The server did not start.")
            yield Server(process.pid, int(port[1]))
        finally:
            process.terminate()


def train(data: Path, scratch: Path) -> Path:
    """The default model's export. How well it has learnt does not change its speed."""
    task = TASKS["adult"]
    flags = [f"--train_data={task.files(data, scratch)[0]}", f"--model_dir={scratch}/model"]
    flags += "--model=dnn", "--norefit"
    done = subprocess.check_output([*ESTKIT, "train", *flags, *task.train_flags, "--max_steps=200"])
    return Path(json.loads(done)["export_dir"])


def requests_of(data: Path) -> Iterator[bytes]:
    """The test file's rows, over and over."""
    lines = gzip.decompress((data / "adult/adult.test.gz").read_bytes()).decode().splitlines()
    names, requests = ADULT_COLUMNS.split(",")[:-1], []
    for line in filter(None, lines[1:]):
        cells = (int(cell) if cell.isdigit() else cell for cell in line.split(", ")[:-1])
        body = json.dumps({"instances": [dict(zip(names, cells, strict=True))]})
        head = "POST /v1/models/model:predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: "
        requests.append(f"{head}{len(body)}\r\n\r\n{body}".encode())
    return itertools.cycle(requests)


def during(seconds: float, requests: Iterator[bytes]) -> Iterator[bytes]:
    end = time.perf_counter() + seconds
    return itertools.takewhile(lambda _: time.perf_counter() < end, requests)


def until(is_done: Callable[[], bool], requests: Iterator[bytes]) -> Iterator[bytes]:
    while not is_done():
        yield from during(1, requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with adult")
    parser.add_argument("--export", type=Path, help="an export for Adult; by default one is made")
    parser.add_argument("--seconds", type=float, default=10, help="of each server's round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=100_000, help="for the memory readings")
    flags = parser.parse_args()
    requests = requests_of(flags.data)

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        export, exports = flags.export or train(flags.data, scratch), scratch / "exports"
        shutil.copytree(export, exports / "1")
        batched = stack.enter_context(serving(exports))
        on, off, swap, long = Load(), Load(), Load(), Load()
        with serving(exports, "--batch_rows=1") as unbatched:
            for server in (batched, unbatched):
                server.send(itertools.islice(requests, WARM_UP_REQUESTS))
            for _ in range(flags.rounds):  # In turns, so that both meet the same conditions.
                batched.send(during(flags.seconds, requests), on)
                unbatched.send(during(flags.seconds, requests), off)

        megabytes = [batched.megabytes()]
        for _ in range(MEMORY_READINGS):
            batched.send(itertools.islice(requests, flags.requests // MEMORY_READINGS), long)
            megabytes.append(batched.megabytes())

        shutil.copytree(export, exports / "2")
        batched.send(until(lambda: batched.state_of("1") == "END", requests), swap)

    print("| | Requests | A second | Median ms | p99 ms | Failed |\n|---|---|---|---|---|---|")
    print(f"| Batching | {on} |\n| No batching | {off} |")
    print(f"| Memory run | {long} |\n| Across a model swap | {swap} |")
    print(f"\nBatching answers {on.rate / off.rate:.1f} times as many requests a second.")
    print("Resident MB through the memory run:", ", ".join(f"{each:.1f}" for each in megabytes))


if __name__ == "__main__":
    main()

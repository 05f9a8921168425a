"""Times inference and reading of clean files, and of inputs that must be refused quickly.

    python benchmarks/reading.py [--against OTHER_CHECKOUT] [--rows 100000] [--repeats 3]

Each figure is the least CPU time of some fresh processes, without their imports, and the peak
memory of that process. Checkouts take turns, so that a busy machine slows both alike.
"""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parents[1]
_BLOCK_ROWS = 10_000


def rows(count: int) -> Iterator[dict[str, object]]:
    import numpy as np

    random = np.random.default_rng(0)
    words = np.array([f"word{n}" for n in range(5000)] + ["so,", "café"] * 100)
    for _ in range(count // _BLOCK_ROWS):
        columns = {
            "height": random.normal(size=_BLOCK_ROWS).round(4),
            "price": random.uniform(1, 5000, _BLOCK_ROWS).round(2),
            "visits": random.integers(0, 90, _BLOCK_ROWS),
            "shop_id": random.integers(0, 300, _BLOCK_ROWS),
            "colour": random.choice(["red", "green", "blue", ""], _BLOCK_ROWS),
            "day": random.integers(0, 9000, _BLOCK_ROWS).astype("M8[D]").astype(str),
            "remark": np.array([" ".join(w) for w in random.choice(words, (_BLOCK_ROWS, 6))]),
            "y": random.choice(["no", "yes"], _BLOCK_ROWS),
        }
        for row in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, row, strict=True))


def write_clean(stem: Path, count: int) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    with open(f"{stem}.csv", "w") as table, open(f"{stem}.jsonl", "w") as lines:
        writer = csv.writer(table, lineterminator="\n")
        for index, row in enumerate(rows(count)):
            writer.writerows([row.values()] if index else [row.keys(), row.values()])
            lines.write(json.dumps(row) + "\n")
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(f"{stem}.csv"), f"{stem}.parquet")


def write(folder: Path, count: int) -> None:
    write_clean(folder / "small", count)
    write_clean(folder / "large", 10 * count)
    keys = (json.dumps({"y": n % 2, f"key number {n}": 1}) + "\n" for n in range(25_000))
    (folder / "many_keys.jsonl").write_text("".join(keys))
    line = "a remark of some ordinary length with no mark in it,no\n"
    (folder / "open_quote.csv").write_text(f'remark,y\n"Well, then,yes\n{line * 800_000}')


def measure(path: str) -> None:
    from estkit.data import infer_schema, read_typed
    from estkit.errors import UsageError

    started = time.process_time()
    try:
        for _ in read_typed(path, infer_schema(path, label="y")):
            pass
        outcome = "read"
    except UsageError:
        outcome = "refused"
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.process_time() - started, megabytes, outcome]))


def in_fresh_process(checkout: Path, *arguments: object) -> bytes:
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(checkout)})


def compare(checkouts: list[Path], count: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak memory starts at its parent's, so this process stays small.
        in_fresh_process(HERE, "--write", scratch, "--rows", count)
        clean = [
            f"{size}.{to}" for to in ("csv", "jsonl", "parquet") for size in ("small", "large")
        ]
        for name in [*clean, "many_keys.jsonl", "open_quote.csv"]:
            taking_part = checkouts if name in clean else checkouts[:1]
            runs = [
                [
                    json.loads(in_fresh_process(c, "--measure", Path(scratch, name)))
                    for c in taking_part
                ]
                for _ in range(repeats)
            ]
            figures = (
                "{:6.2f} s {:4.0f} MB {:7}".format(*min(each)) for each in zip(*runs, strict=True)
            )
            print(f"{name:16}", " | ".join(figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="a checkout to time too, in a second column")
    parser.add_argument("--rows", type=int, default=100_000, help="of the small files")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.write:
        write(flags.write, flags.rows)
    elif flags.measure:
        measure(flags.measure)
    else:
        compare([HERE, *filter(None, [flags.against])], flags.rows, flags.repeats)


if __name__ == "__main__":
    main()

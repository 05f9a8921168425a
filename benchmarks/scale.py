"""How the time and the peak memory of one epoch grow with ten times the rows.

python benchmarks/scale.py [--rows 3000000]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

BLOCK_ROWS = 50_000


def write_table(path: Path, rows: int) -> None:
    """Six numbers and four categories, sorted by label, which is the hard case for shuffling."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            label = np.arange(start, min(start + BLOCK_ROWS, rows)) >= rows // 2
            columns = {f"x{i}": random.normal(label * i / 5).round(4) for i in range(6)}
            for size in (5, 20, 100, 5000):
                codes = random.integers(size, size=len(label)) + label
                columns[f"one_of_{size}"] = np.char.add("v", codes.astype(str))
            columns["label"] = np.where(label, "yes", "no")
            options = pyarrow.csv.WriteOptions(include_header=not start)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def measure(rows: int) -> tuple[float, float, float]:
    """Seconds, peak megabytes and validation accuracy of the whole command."""
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "table.csv")
        write_table(table, rows)
        # One batch size for both, since the default grows with the data.
        flags = ["--label=label", "--epochs=1", "--patience=0", "--batch_size=512"]
        flags += "--model=dnn", "--norefit"
        command = [sys.executable, "-m", "estkit", "train", f"--train_data={table}", *flags]
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, f"--model_dir={scratch}/model"], stdout=subprocess.PIPE
        ) as process:
            assert process.stdout is not None
            result = json.load(process.stdout)
            _, _, usage = os.wait4(process.pid, 0)
        return time.perf_counter() - started, usage.ru_maxrss / 1024, result["metrics"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="of the larger table")
    rows = parser.parse_args().rows
    small, large = measure(rows // 10), measure(rows)
    print("| Rows | Seconds | Peak MB | Accuracy |\n|---|---|---|---|")
    for count, (seconds, megabytes, accuracy) in ((rows // 10, small), (rows, large)):
        print(f"| {count:,} | {seconds:.0f} | {megabytes:.0f} | {accuracy:.3f} |")
    print(f"| Ratio | {large[0] / small[0]:.1f} | {large[1] / small[1]:.2f} | |")


if __name__ == "__main__":
    main()

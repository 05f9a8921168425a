"""The time of one row through `Predictor`: a table's default model over `--model dnn`.

python benchmarks/latency.py --data DATA_FOLDER [TABLE ...]
"""

from __future__ import annotations

import argparse
import functools
import tempfile
import timeit
from pathlib import Path

import pandas as pd
from tables import LABELS_AND_METRICS, files

import estkit

_TURNS, _CALLS = 200, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("tables", nargs="*", default=list(LABELS_AND_METRICS))
    options = parser.parse_args()
    print("| Table | Rounds of trees | Default, µs | DNN, µs | Ratio |\n|---|--:|--:|--:|--:|")
    for name in options.tables:
        (label, _), (train, test) = LABELS_AND_METRICS[name], files(options.data / "tables" / name)
        row = pd.read_csv(test, nrows=1).drop(columns=label).to_dict("records")
        with tempfile.TemporaryDirectory() as scratch:
            fit = functools.partial(estkit.pipeline.train, train, label, progress=False)
            # A network takes as long to predict however briefly it is trained.
            runs = fit(f"{scratch}/a"), fit(f"{scratch}/b", model="dnn", max_steps=1, refit=False)
            calls = [functools.partial(estkit.Predictor(r.export_dir).predict, row) for r in runs]
            turns = [[timeit.timeit(call, number=_CALLS) for call in calls] for _ in range(_TURNS)]
        ours, peer = (min(each) / _CALLS * 1e6 for each in zip(*turns, strict=True))
        times = f"{ours:.0f} | {peer:.0f} | {ours / peer:.2f}"
        print(f"| {name} | {runs[0].tree_rounds} | {times} |", flush=True)


if __name__ == "__main__":
    main()

"""python -m benchmarks.speed --data DIR --stock PYTHON --keras PYTHON --torch PYTHON"""

from __future__ import annotations

import argparse
import json
import operator
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed.race import ROOT, SHORT_RUN_STEPS, Row, race
from benchmarks.speed.rows import rows

_PEERS = ("stock", "keras", "torch")
_HEADER = (
    f"| Work | System | Median ms | Range | Over estkit | In {SHORT_RUN_STEPS} steps | Start s "
    "| Pause s | Peak MiB |\n|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


def main() -> None:
    names = [*rows(0), "predictor"]
    parser = argparse.ArgumentParser(description="Times estkit's training beside its peers'.")
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--data", type=Path, help="the folder with the data; see docs/speed.md")
    parser.add_argument("--seed", type=int, default=random.randrange(1000), help="of the shapes")
    for peer in _PEERS:
        parser.add_argument(f"--{peer}", help="its Python; without it, this peer is left out")
    parser.add_argument("--json", type=Path, help="also write every figure here")
    flags = parser.parse_args()
    if flags.data is None and {"sms", "ud", "minilm", "adult"} & set(flags.rows):
        parser.error("the rows sms, ud, minilm and adult need --data")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    pythons = {"estkit": sys.executable, "launcher": sys.executable}
    pythons |= {peer: os.path.abspath(path) for peer in _PEERS if (path := getattr(flags, peer))}

    everything: dict[str, Any] = {}
    makers = rows(flags.seed)
    print(f"The shapes are drawn with --seed {flags.seed}.\n\n{_HEADER}")
    for name in (name for name in flags.rows if name in makers):
        with tempfile.TemporaryDirectory() as scratch:
            row = makers[name](flags.data and flags.data.resolve(), Path(scratch))
            jobs = [job for job in row.jobs if job.system in pythons]
            everything[name] = race(row, jobs, pythons, Path(scratch))
        _print_row(row, everything[name])
    if "predictor" in flags.rows:
        everything["predictor"] = _predictor()
    if flags.json:
        flags.json.write_text(json.dumps(everything, indent=1) + "\n")


def _print_row(row: Row, results: dict[str, Any]) -> None:
    ours = results["estkit"]
    for label, found in results.items():
        if label.startswith("estkit, "):  # Another model, for the peers listed after it.
            ours = found
        # Round by round, since the machine's speed drifts more between rounds than within one.
        ratios = map(operator.truediv, found["blocks_ms"], ours["blocks_ms"])
        found["ratio"] = statistics.median(ratios)
        found["short_run_ratio"] = found["short_run_s"] / ours["short_run_s"]
        _print_line(
            row.title,
            label,
            _figure(found["ms"]),
            f"{_figure(min(found['blocks_ms']))} to {_figure(max(found['blocks_ms']))}",
            f"{found['ratio']:.2f}",
            f"{found['short_run_ratio']:.2f}",
            f"{found['start_s']:.1f}",
            f"{found['pause_s']:.1f}",
            f"{found['peak_mib']:.0f}",
        )
    if row.input_seconds is not None:
        alone = results["estkit"]["input_alone_ms"] = 1000 * row.input_seconds
        share = alone / results["estkit"]["ms"]
        _print_line(row.title, "estkit's input alone", _figure(alone), "", f"{share:.2f}")


def _predictor() -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.speed.predictor"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    results = json.loads(done.stdout)
    for model, systems in results.items():
        for label, found in systems.items():
            ratio = f"{found['ms'] / systems['Predictor']['ms']:.2f}"
            _print_line(f"One row, {model.upper()}", label, _figure(found["ms"]), "", ratio)
    return results


def _figure(ms: float) -> str:
    return f"{ms:.3g}" if ms < 100 else f"{ms:,.0f}"


def _print_line(*cells: str) -> None:
    print("| " + " | ".join([*cells, *[""] * (9 - len(cells))]) + " |", flush=True)


if __name__ == "__main__":
    main()

"""Test coverage and pinball loss of `--quantiles 0.1,0.9`, beside LightGBM's quantile objective.

python benchmarks/quantiles.py --data DATA_FOLDER [--model dnn] [SET ...]
"""

from __future__ import annotations

import argparse
import dataclasses
import statistics
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from accuracy import run
from sklearn import metrics
from tasks import TASKS, Task

LEVELS = (0.1, 0.9)


def _table(name: str, label: str) -> Task:
    def files(data: Path, scratch: Path) -> tuple[Path, Path]:
        return data / "tables" / name / "train.csv.gz", data / "tables" / name / "test.csv.gz"

    return Task(files, (), (f"--label={label}",))


SETS = {
    "concrete": _table("concrete", "strength"),
    "power_plant": _table("power_plant", "energy"),
    "white_wine": TASKS["white_wine"],
    "red_wine": TASKS["red_wine"],
}


def lightgbm_scores(task: Task, data: Path) -> tuple[float, float]:
    """The coverage and the mean pinball loss of a default model for each level."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = task.files(data, Path(scratch))
        train, test = (pd.read_csv(path, sep=None, engine="python") for path in paths)
    label = task.train_flags[0].removeprefix("--label=")
    labels, truth = train.pop(label), test.pop(label)
    models = (lightgbm.LGBMRegressor(objective="quantile", alpha=q, verbose=-1) for q in LEVELS)
    low, high = found = [model.fit(train, labels).predict(test) for model in models]
    losses = (
        metrics.mean_pinball_loss(truth, each, alpha=level)
        for each, level in zip(found, LEVELS, strict=True)
    )
    return float(np.mean((low <= truth) & (truth <= high))), statistics.mean(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", default="auto")
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    options, coverages, ratios = parser.parse_args(), [], []
    print("| Data | Coverage | LightGBM's | Pinball loss | LightGBM's | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.sets:
        flags = *SETS[name].train_flags, f"--quantiles={','.join(map(str, LEVELS))}"
        task = dataclasses.replace(SETS[name], train_flags=flags)
        runs = [run(task, options.data, seed, options.model) for seed in range(options.seeds)]
        coverage, loss = (
            statistics.mean(each.scores[key] for each in runs)
            for key in ("coverage", "pinball_loss")
        )
        peer_coverage, peer_loss = lightgbm_scores(task, options.data)
        coverages.append(coverage)
        ratios.append(loss / peer_loss)
        shares = f"{coverage:.1%} | {peer_coverage:.1%}"
        print(
            f"| {name} | {shares} | {loss:.4g} | {peer_loss:.4g} | {ratios[-1]:.2f} |", flush=True
        )
    print(f"\nThe mean coverage is {statistics.mean(coverages):.1%}.")
    print(f"The losses' ratios have a geometric mean of {statistics.geometric_mean(ratios):.3f}.")


if __name__ == "__main__":
    main()

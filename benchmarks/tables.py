"""Test errors and CPU times on small tables over CatBoost's, both with default settings.

python benchmarks/tables.py --data DATA_FOLDER [--model trees] [TABLE ...]
"""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path

import catboost
import pandas as pd
from accuracy import run
from sklearn import metrics
from tasks import Task

LABELS_AND_METRICS = {
    "german_credit": ("class", "auc"),
    "bank_marketing": ("y", "auc"),
    "phoneme": ("class", "auc"),
    "segment": ("class", "average_loss"),
    "yeast": ("site", "average_loss"),
    "concrete": ("strength", "rmse"),
    "power_plant": ("energy", "rmse"),
}
_ERRORS = {"auc": "1 - AUC", "average_loss": "Log loss", "rmse": "RMSE"}


def files(folder: Path, scratch: Path | None = None) -> tuple[Path, Path]:
    return folder / "train.csv.gz", folder / "test.csv.gz"


def catboost_error(folder: Path, label: str, metric: str) -> tuple[float, float]:
    """With the CPU seconds of `fit` alone."""
    train, test = map(pd.read_csv, files(folder))
    labels, truth = train.pop(label), test.pop(label)
    kind = catboost.CatBoostRegressor if metric == "rmse" else catboost.CatBoostClassifier
    categories = list(train.select_dtypes(exclude="number"))
    started = time.process_time()
    model = kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(train, labels)
    seconds = time.process_time() - started
    if metric == "rmse":
        return metrics.root_mean_squared_error(truth, model.predict(test)), seconds
    if metric == "auc":
        return 1 - metrics.roc_auc_score(truth, model.predict_proba(test)[:, 1]), seconds
    return metrics.log_loss(truth, model.predict_proba(test), labels=model.classes_), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", default="auto")
    parser.add_argument("tables", nargs="*", default=list(LABELS_AND_METRICS))
    options, ratios, our_total, peer_total = parser.parse_args(), [], 0.0, 0.0
    print("| Table | Error | estkit | CatBoost | Ratio | Longest run | CPU s | CatBoost's |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in options.tables:
        (label, metric), folder = LABELS_AND_METRICS[name], options.data / "tables" / name
        task, runs, fits = Task(files, (metric,), (f"--label={label}",)), [], []
        for seed in range(options.seeds):  # In turns, so that a slow spell falls on both.
            runs.append(run(task, folder, seed, options.model))
            fits.append(catboost_error(folder, label, metric))
        score = statistics.mean(each.scores[metric] for each in runs)
        error = 1 - score if metric == "auc" else score
        peer, peer_cpu = map(statistics.mean, zip(*fits, strict=True))
        cpu = statistics.mean(each.cpu_seconds for each in runs)
        ratios.append(error / peer)
        our_total, peer_total = our_total + cpu, peer_total + peer_cpu
        errors = f"{_ERRORS[metric]} | {error:.4g} | {peer:.4g} | {ratios[-1]:.2f}"
        times = f"{max(each.seconds for each in runs):.0f} s | {cpu:.1f} | {peer_cpu:.1f}"
        print(f"| {name} | {errors} | {times} |", flush=True)
    print(f"\nThe errors' ratios have a geometric mean of {statistics.geometric_mean(ratios):.3f}.")
    print(f"The commands take {our_total / peer_total:.2f} times the CPU time of CatBoost's fits.")


if __name__ == "__main__":
    main()

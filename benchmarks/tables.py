"""Test errors on small tables over those of CatBoost, both with their default settings.

python benchmarks/tables.py --data DATA_FOLDER [TABLE ...]
"""

from __future__ import annotations

import argparse
import statistics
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


def catboost_error(folder: Path, label: str, metric: str) -> float:
    train, test = map(pd.read_csv, files(folder))
    labels, truth = train.pop(label), test.pop(label)
    kind = catboost.CatBoostRegressor if metric == "rmse" else catboost.CatBoostClassifier
    categories = list(train.select_dtypes(exclude="number"))
    model = kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(train, labels)
    if metric == "rmse":
        return metrics.root_mean_squared_error(truth, model.predict(test))
    if metric == "auc":
        return 1 - metrics.roc_auc_score(truth, model.predict_proba(test)[:, 1])
    return metrics.log_loss(truth, model.predict_proba(test), labels=model.classes_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("tables", nargs="*", default=list(LABELS_AND_METRICS))
    options, ratios = parser.parse_args(), []
    print("| Table | Error | estkit | CatBoost | Ratio | Longest run |\n|---|---|--:|--:|--:|--:|")
    for name in options.tables:
        (label, metric), folder = LABELS_AND_METRICS[name], options.data / "tables" / name
        task = Task(files, (metric,), (f"--label={label}",))
        runs = [run(task, folder, seed) for seed in range(options.seeds)]
        score = statistics.mean(scores[metric] for scores, _ in runs)
        error, peer = 1 - score if metric == "auc" else score, catboost_error(folder, label, metric)
        ratios.append(error / peer)
        cells = f"{error:.4g} | {peer:.4g} | {ratios[-1]:.2f} | {max(s for _, s in runs):.0f} s"
        print(f"| {name} | {_ERRORS[metric]} | {cells} |", flush=True)
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.3f} | |")


if __name__ == "__main__":
    main()

"""AUC on made-up clicks, beside one-hot logistic regression.

python benchmarks/clicks.py

Each user and each item has a propensity of its own, and a few are far commoner than the rest.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import estkit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

_SIZES_AND_EFFECTS = {"user": (10_000, 0.8), "item": (10_000, 0.8), "slot": (8, 0.3)}


def clicks(rows: int, seed: int) -> pd.DataFrame:
    random, columns, logits = np.random.default_rng(seed), {}, np.full(rows, -1.5)
    for name, (size, effect) in _SIZES_AND_EFFECTS.items():
        popularity = random.lognormal(size=size)
        ids = random.choice(size, rows, p=popularity / popularity.sum())
        columns[name] = [f"{name}{each}" for each in ids]
        logits += random.normal(0, effect, size)[ids]
    return pd.DataFrame({**columns, "click": (random.logistic(size=rows) < logits).astype(int)})


def estkit_auc(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        train.to_csv(Path(scratch, "train.csv"), index=False)
        test.to_csv(Path(scratch, "test.csv"), index=False)
        model = f"--model_dir={scratch}/model"
        estkit(
            "train", f"--train_data={scratch}/train.csv", "--label=click", model, f"--seed={seed}"
        )
        return estkit("evaluate", f"--data={scratch}/test.csv", model)["auc"]


def peer_auc(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """With the penalty that cross-validation chooses."""
    regression = LogisticRegressionCV(Cs=[0.1, 0.3, 1, 3], cv=3, scoring="roc_auc", max_iter=500)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), regression)
    inputs = list(_SIZES_AND_EFFECTS)
    model.fit(train[inputs], train["click"])
    return float(roc_auc_score(test["click"], model.predict_proba(test[inputs])[:, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    scores = []
    for seed in range(options.seeds):
        rows = clicks(options.rows * 5 // 4, seed)
        train, test = rows[: options.rows], rows[options.rows :]
        scores.append((estkit_auc(train, test, seed), peer_auc(train, test)))
    print("| Model | Mean AUC | Each seed |\n|---|---|---|")
    for name, values in zip(
        ("estkit", "Logistic regression"), zip(*scores, strict=True), strict=True
    ):
        each = ", ".join(f"{value:.4f}" for value in values)
        print(f"| {name} | {statistics.mean(values):.4f} | {each} |")


if __name__ == "__main__":
    main()

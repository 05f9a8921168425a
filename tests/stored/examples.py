"""Small data sets, one for each task, that every model family can learn from."""

import json

import numpy as np

WORDS = ["Red", "fox", "runs", "far", "42", "café", "!"]

LABELS = {
    "binary": lambda row: "yes" if "fox" in row["tokens"] else "no",
    "multiclass": lambda row: len(row["tokens"]) % 3,
    "multilabel": lambda row: sorted({row["colour"], *row["tokens"]} & {"red", "fox", "far"}),
    "regression": lambda row: round(100 + 10 * (row["number"] or 0) + len(row["tokens"]), 2),
    "tagging": lambda row: [
        "WORD" if t.isalpha() else "X" if t > "!" else "." for t in row["tokens"]
    ],
}


def rows(task, count=120, seed=0):
    random = np.random.default_rng(seed)
    for index in range(count):
        row = {
            "id": f"r{index}",
            "weight": int(random.integers(1, 4)),
            "number": round(random.normal(), 2) if random.random() < 0.9 else None,
            "date": f"2020-{random.integers(1, 13):02}-15",
            "colour": str(random.choice(["red", "green", "rosé"])),
            "tokens": random.choice(WORDS, random.integers(2, 7)).tolist(),
            "series": random.normal(size=(random.integers(1, 3), 2)).round(1).tolist(),
        }
        yield {**row, "label": LABELS[task](row)}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path

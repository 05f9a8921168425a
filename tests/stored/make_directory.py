"""Trains a small model with every kind of column, as an archive that later releases must open.

Run it on the oldest TensorFlow whenever a stored format gets a new version, and keep the older
archives:

    python -m tests.stored.make_directory tests/stored/format_N.tar.gz
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import estkit


def rows():
    random = np.random.default_rng(0)
    for _ in range(400):
        words = random.choice(["Red", "fox", "runs", "far", "42", "!"], random.integers(4, 9))
        yield {
            "number": round(random.normal(), 2) if random.random() < 0.9 else None,
            "date": f"2020-{random.integers(1, 13):02}-15",
            "colour": str(random.choice(["red", "green"])),
            "shop": f"shop{random.integers(130)}",
            "text": " ".join(words),
            "tokens": words[:2].tolist(),
            "series": random.normal(size=(random.integers(1, 4), 2)).round(1).tolist(),
            "vector": random.normal(size=3).round(1).tolist(),
            "label": "yes" if "fox" in words else "no",
        }


def main(archive):
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "data.jsonl"), Path(scratch, "model")
        data.write_text("".join(json.dumps(row) + "\n" for row in rows()))
        params = {"units": [3], "hidden_units": [4]}
        estkit.pipeline.train(data, "label", model, max_steps=20, params=params)
        with tarfile.open(archive, "x:gz") as tar:
            for path in (data, model):
                tar.add(path, path.name, filter=lambda i: None if "events.out" in i.name else i)


if __name__ == "__main__":
    main(sys.argv[1])

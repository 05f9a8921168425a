"""Trains a small model for each family and task, as an archive that later releases must open.

Run it on the oldest TensorFlow whenever a release has a new format, and keep the older archives:

    python -m tests.stored.make_directories tests/stored/format_N_by_task.tar.xz
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import estkit
from tests.stored import examples

STEPS, RESUMED_STEPS = 20, 30

# Between them, the runs store each kind of setting. Paths are relative to a run's own folder.
RUNS = {
    "dnn-binary": {"eval_data": "test.jsonl"},
    "dnn-multiclass": {"params": {"batch_norm": True, "optimizer": "Adam"}},
    "dnn-multilabel": {"weight_column": "weight", "ignore": ["series"]},
    "dnn-regression": {"weight_column": "weight", "params": {"average_decay": None}},
    "rnn-binary": {"read_options": estkit.data.ReadOptions(label_map={"yes": "fox"})},
    "rnn-multiclass": {"params": {"cell_type": "gru", "head": "ignored"}, "seed": 3},
    "rnn-multilabel": {"params": {"bidirectional": False, "clip_value": 0.5}, "batch_size": 16},
    "rnn-regression": {"params": {"pooling": "mean"}, "patience": 0},
    "rnn-tagging": {"weight_column": "weight"},
}


def make(name):
    family, task = name.split("-")
    examples.write(Path("train.jsonl"), examples.rows(task))
    examples.write(Path("test.jsonl"), examples.rows(task, count=12, seed=1))
    settings = {"model": family, "task": task, "id_column": "id", **RUNS[name]}
    sizes = {"hidden_units": [4]} | ({"units": [3]} if family == "rnn" else {})
    settings["params"] = sizes | settings.get("params", {})

    def trained(directory, steps):
        estkit.pipeline.train("train.jsonl", "label", directory, max_steps=steps, **settings)
        return {
            "predictions": list(estkit.pipeline.predict(directory, "test.jsonl")),
            "metrics": estkit.pipeline.evaluate(directory, "test.jsonl"),
        }

    expected = {"stored": trained("model", STEPS)}
    expected["resumed"] = trained(shutil.copytree("model", "resumed"), RESUMED_STEPS)
    shutil.rmtree("resumed")
    Path("expected.json").write_text(json.dumps(expected))


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "w:xz") as tar:
        for name in RUNS:
            folder = Path(scratch, name)
            folder.mkdir()
            os.chdir(folder)
            make(name)
            tar.add(folder, name, filter=lambda item: None if "events.out" in item.name else item)


if __name__ == "__main__":
    main(sys.argv[1])

"""Trains a small model for each family and task, as an archive that later releases must open.

Run it with the released code, on the oldest TensorFlow, whenever a release has a new format. Keep
the older archives:

    python -m tests.stored.make_directories tests/stored/format_N_by_task.tar.xz
"""

import datetime
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import estkit
from tests.pretrained import tiny
from tests.stored import examples

STEPS, RESUMED_STEPS = 20, 30

# Each run's columns and settings. Paths are relative to the run's own folder.
RUNS = {
    "dnn-binary": ("number time flag name", {"eval_data": "test.jsonl", "threshold": "auto"}),
    "dnn-multiclass": ("number patient_id", {"params": {"batch_norm": True, "optimizer": "Adam"}}),
    "dnn-multilabel": ("colour weight shop", {"weight_column": "weight", "group_column": "shop"}),
    "dnn-regression": ("number time weight", {"weight_column": "weight", "time_column": "time"}),
    "rnn-binary": ("number time flag", {"sequence_by": "id", "time_column": "time"}),
    "rnn-multiclass": ("tokens", {"warm_start_from": "source", "params": {"cell_type": "gru"}}),
    "rnn-multilabel": ("text name", {"threshold": 0.4, "params": {"bidirectional": False}}),
    "rnn-regression": ("series patient_id", {"id_column": "patient_id", "seed": 3}),
    "rnn-tagging": ("tokens weight", {"weight_column": "weight"}),
    "transformer-binary": ("text", {"positive_label": "no"}),
    "transformer-multiclass": ("text colour", {"validation_fraction": 0.2}),
    "transformer-multilabel": ("text", {"threshold": "auto"}),
    "transformer-regression": ("text number", {"params": {"average_decay": None}}),
    "transformer-tagging": ("tokens", {}),
}
SIZES = {
    "dnn": {"hidden_units": [4]},
    "rnn": {"hidden_units": [4], "units": [3]},
    "transformer": {"hidden_units": [4], "pretrained": "encoder", "learning_rate": 0.01},
}
WITH_ONNX = "dnn-binary"

_ENTITIES = {"Red": "B-PER", "fox": "B-ANIMAL", "café": "B-PLACE"}


def rows(name, count, seed):
    """`examples.rows`, with the columns whose reading a later release is likeliest to change."""
    task, (columns, settings) = name.split("-")[1], RUNS[name]
    start, labels = datetime.datetime(2024, 3, 1, tzinfo=datetime.timezone.utc), {}
    for index, row in enumerate(examples.rows(task, count, seed)):
        zone = datetime.timezone(datetime.timedelta(hours=(9, 0, -5)[index % 3]))
        row |= {
            "time": (start + datetime.timedelta(hours=index)).astimezone(zone).isoformat(),
            "flag": index % 3 == 0,
            "name": f"once{index}" if index % 4 == 0 else f"often{index % 5}",
            "text": " ".join([*row["tokens"], "and", "then", f"word{index}"]),
            "shop": f"s{index % 20}",
            "patient_id": f"p{index // 4}",
        }
        if task == "tagging":
            row["label"] = _tags(row["tokens"])
        if "sequence_by" in settings:
            row["id"] = row["patient_id"]
        if "sequence_by" in settings or "patient_id" in columns:
            row["label"] = labels.setdefault(row["patient_id"], row["label"])
        if "weight" in columns and index % 7 == 3:
            row |= {"weight": 0, "number": -999.0, "colour": "void"}
        yield {key: row[key] for key in ("id", *columns.split(), "label")}


def _tags(tokens):
    tags = [_ENTITIES.get(token, "O") for token in tokens]
    for place in range(1, len(tags)):
        if tokens[place] in ("runs", "far") and tags[place - 1] != "O":
            tags[place] = "I" + tags[place - 1][1:]
    return tags


def scores(result):
    """What a run says of its validation rows, which shows that its split is the same."""
    return {key: getattr(result, key) for key in ("best_step", "threshold", "metrics")}


def figures(analysis):
    """The parts of a report that need the rows."""
    return {
        "rows": analysis.rows,
        "importance": {each.columns[0]: each.increase for each in analysis.importance},
        "class_scores": [list(each) for each in analysis.class_scores],
        "mistakes": {
            str(each.example): [each.id, each.truth, each.predicted, list(each.inputs)]
            for each in analysis.mistakes
        },
    }


def make(name):
    (family, task), (_, chosen) = name.split("-"), RUNS[name]
    examples.write(Path("train.jsonl"), rows(name, 120, seed=0))
    examples.write(Path("test.jsonl"), rows(name, 12, seed=1))
    id_column = None if "sequence_by" in chosen else "id"
    settings = {"model": family, "task": task, "id_column": id_column, **chosen}
    settings["params"] = SIZES[family] | chosen.get("params", {})
    tiny.write(Path("encoder"))
    if "warm_start_from" in settings:
        source = examples.write(Path("encoder/source.jsonl"), rows(name, 60, seed=2))
        cold = settings | {"warm_start_from": None}
        estkit.pipeline.train(source, "label", "source", max_steps=STEPS, **cold)

    def trained(directory, steps):
        result = estkit.pipeline.train(
            "train.jsonl", "label", directory, max_steps=steps, progress=False, **settings
        )
        return {
            "predictions": list(estkit.pipeline.predict(directory, "test.jsonl")),
            "metrics": estkit.pipeline.evaluate(directory, "test.jsonl"),
            "result": scores(result),
        }

    expected = {"stored": trained("model", STEPS)}
    expected["stored"]["report"] = figures(estkit.report.analyse("model"))
    if name == WITH_ONNX:
        estkit.pipeline.export("model", "onnx", format="onnx")
        expected["onnx"] = list(estkit.pipeline.predict("onnx", "test.jsonl"))
    expected["resumed"] = trained(shutil.copytree("model", "resumed"), RESUMED_STEPS)
    for folder in ("resumed", "encoder", "source"):
        shutil.rmtree(folder, ignore_errors=True)
    Path("expected.json").write_text(json.dumps(expected))


def main(archive):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive, "x:xz") as tar:
        for name in RUNS:
            folder = Path(scratch, name)
            folder.mkdir()
            os.chdir(folder)
            make(name)
            tar.add(folder, name, filter=lambda item: None if "events.out" in item.name else item)


if __name__ == "__main__":
    main(sys.argv[1])

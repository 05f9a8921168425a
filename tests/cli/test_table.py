"""One model of a table, through every command."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

import estkit

SMALL = {"hidden_units": 16, "batch_size": 32, "save_checkpoints_steps": 50, "learning_rate": 0.01}


def write_table(path, rows, seed):
    """Sorted by a label that depends on a number, a category and a date."""
    random = np.random.default_rng(seed)
    table = []
    for row in range(rows):
        size, colour = random.normal(1000, 100), random.choice(["red", "green", "?"])
        month = random.integers(1, 13)
        large = size + 150 * (colour == "red") + 100 * (month > 6) > 1100
        day = f"2023-{month:02}-{random.integers(1, 29):02}"
        table.append(
            [f"r{row}", round(size, 2), colour, day, "same", "large" if large else "small"]
        )
    with path.open("w", newline="") as file:
        csv.writer(file).writerow(["key", "net size", "colour", "day", "constant", "class"])
        csv.writer(file).writerows(sorted(table, key=lambda cells: cells[-1]))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    write_table(folder / "train.csv", 600, seed=0)
    write_table(folder / "test.csv", 300, seed=1)
    return folder


@pytest.fixture(scope="module")
def train(cli, folder):
    def train(model_dir, *arguments, **flags):
        given = {"train_data": folder / "train.csv", "label": "class", "id_column": "key", **SMALL}
        return cli("train", *arguments, model_dir=model_dir, **{**given, **flags})

    return train


@pytest.fixture(scope="module")
def trained(train, folder):
    return train(folder / "model", max_steps=200)


@pytest.fixture(scope="module")
def predictions(cli, trained, folder):
    return cli("predict", model_dir=folder / "model", data=folder / "test.csv").lines


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def weights(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def test_training_reports_its_decisions_scores_and_export(trained, folder):
    result = trained.json
    assert result["global_step"] == 200
    assert result["export_dir"].startswith(str(folder / "model" / "export" / "best"))
    assert result["metrics"]["accuracy"] > 0.85
    assert result["metrics"]["average_loss"] != result["raw_metrics"]["average_loss"]
    for expected in ("ignored", "date", "validation, averaged", "validation, raw", "Confusion"):
        assert expected in trained.err


def test_tensorboard_gets_curves(trained, folder):
    def tags(directory):
        events = (tf.compat.v1.train.summary_iterator(str(p)) for p in directory.glob("events*"))
        return {value.tag for file in events for event in file for value in event.summary.value}

    assert {"loss", "gradient_norm", "learning_rate"} <= tags(folder / "model")
    assert {"accuracy", "auc", "average_loss"} <= tags(folder / "model" / "eval_validation")


def test_evaluate_scores_what_predict_predicts(cli, predictions, folder):
    rows = rows_of(folder / "test.csv")
    truth = [row["class"] for row in rows]
    small = [line["probabilities"]["small"] for line in predictions]
    scores = cli("evaluate", model_dir=folder / "model", data=folder / "test.csv").json
    assert [line["key"] for line in predictions] == [row["key"] for row in rows]
    assert scores["examples"] == 300
    accuracy = metrics.accuracy_score(truth, [line["prediction"] for line in predictions])
    assert scores["accuracy"] == pytest.approx(accuracy)
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, small), abs=1e-3)
    brier = metrics.brier_score_loss(truth, small, pos_label="small")
    assert scores["brier_score"] == pytest.approx(brier, abs=1e-5)


SERVE = """
import json, sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
serve, columns = model.signatures["serving_default"], json.loads(sys.argv[2])
specs = serve.structured_input_signature[1]
found = serve(**{name: tf.constant(columns[name], spec.dtype) for name, spec in specs.items()})
assert "estkit" not in sys.modules
print(json.dumps([sorted(specs), found["probabilities"].numpy()[:, 1].tolist()]))
"""


def test_the_export_takes_raw_values_without_estkit(trained, predictions, folder):
    rows = rows_of(folder / "test.csv")[:20]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    columns["net size"] = [float(size) for size in columns["net size"]]
    command = [sys.executable, "-c", SERVE, trained.json["export_dir"], json.dumps(columns)]
    inputs, small = json.loads(subprocess.check_output(command, cwd=folder))
    assert inputs == ["colour", "day", "net size"]
    expected = [line["probabilities"]["small"] for line in predictions[:20]]
    np.testing.assert_allclose(small, expected, atol=1e-5)


def test_unseen_and_missing_values_predict_normally(trained, folder):
    rows = [
        {"net size": 500, "colour": "mauve", "day": None},
        {"net size": 1500},
        {"colour": "red"},
    ]
    found = estkit.Predictor(folder / "model").predict(rows)
    assert [row["prediction"] for row in found[:2]] == ["small", "large"]
    assert sum(found[2]["probabilities"]) == pytest.approx(1)


def test_export_writes_the_averaged_or_the_raw_weights(cli, trained, folder, tmp_path):
    def exported(*arguments):
        outcome = cli("export", *arguments, model_dir=folder / "model", export_dir=tmp_path)
        return weights(f"{outcome.out.strip()}/variables/variables")["dnn/logits/kernel"]

    best = weights(tf.train.latest_checkpoint(folder / "model" / "final" / "network"))
    np.testing.assert_array_equal(exported(), best["dnn/logits/kernel"])
    raw = best["dnn/logits/kernel/ExponentialMovingAverage"]
    np.testing.assert_array_equal(exported("--raw_weights"), raw)


def test_a_task_of_a_cluster_with_no_chief_can_export(cli, trained, folder, tmp_path, monkeypatch):
    cluster = {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}  # never contacted
    task = {"type": "worker", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    outcome = cli("export", model_dir=folder / "model", export_dir=tmp_path)
    assert tf.saved_model.contains_saved_model(outcome.out.strip())


def test_a_stopped_and_moved_run_ends_as_an_unbroken_one(train, trained, folder, tmp_path):
    assert train(tmp_path / "first", max_steps=70).json["global_step"] == 70
    moved = shutil.move(tmp_path / "first", tmp_path / "moved")
    assert "Resuming" in train(moved, max_steps=200).err
    np.testing.assert_equal(
        weights(tf.train.latest_checkpoint(moved)),
        weights(tf.train.latest_checkpoint(folder / "model")),
    )


def test_a_finished_run_gives_the_same_result_again(train, trained, folder):
    assert train(folder / "model").json == trained.json


def test_conflicting_settings_are_named_and_change_nothing(train, trained, folder):
    def contents():
        return {path: path.read_bytes() for path in (folder / "model").rglob("*") if path.is_file()}

    before = contents()
    outcome = train(folder / "model", hidden_units=8, seed=3, train_data=folder / "test.csv")
    assert outcome.code == 2
    assert "--hidden_units: was [16], is now [8]" in outcome.err
    assert "--seed: was 0, is now 3" in outcome.err
    assert "--train_data: not the data" in outcome.err
    assert "batch_size" not in outcome.err
    assert contents() == before


def test_an_edited_schema_named_sets_and_an_early_stop(cli, folder, tmp_path):
    schema = cli("inspect", data=folder / "train.csv", label="class").json
    assert schema["rows"] == 600
    next(column for column in schema["columns"] if column["name"] == "day")["kind"] = "ignored"
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    flags = [f"--eval_data=held={folder}/test.csv", f"--eval_data=seen={folder}/train.csv"]
    flags += ["--patience=2", "--save_checkpoints_steps=10", "--max_steps=5000"]
    (tmp_path / "flags").write_text("\n".join([*flags, "--learning_rate=0.03"]))
    result = cli(
        "train",
        train_data=folder / "train.csv",
        schema=tmp_path / "schema.json",
        model_dir=tmp_path / "model",
        flagfile=tmp_path / "flags",
    ).json
    assert (result["stop"], result["global_step"]) == ("patience", result["best_step"] + 20)
    assert {n: m["examples"] for n, m in result["eval_metrics"].items()} == {
        "held": 300,
        "seen": 600,
    }
    assert (
        weights(f"{result['export_dir']}/variables/variables")["global_step"] == result["best_step"]
    )
    assert "day" not in (tmp_path / "model" / "encoding.json").read_text()

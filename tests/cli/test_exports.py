"""Odd names, large labels, damaged exports and full disks."""

import os
import resource
import shutil
import subprocess
import sys

import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from tensorflow.core.function.polymorphism import function_type

import estkit
from estkit import pipeline
from estkit.export.inputs import input_names

NAMES = {
    "class": "class_",
    "a b": "a_b_2",
    "a_b": "a_b",
    "m²": "m_",
    "self": "self_",
    "x (€)": "x (€)",
}
BASE = 1_700_000_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model of times in milliseconds, which float32 cannot tell apart."""
    folder = tmp_path_factory.mktemp("exports")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, len(NAMES))), columns=[*NAMES])
    frame["time"] = BASE + 100 * frame["a b"] - 50 * frame["class"]
    frame["prediction"] = [f"\x1b[2Jr{row}" for row in range(300)]
    frame.to_csv(folder / "data.csv", index=False)
    frame = pd.read_csv(folder / "data.csv")
    quick = {"hidden_units": [16], "dropout": 0, "learning_rate": 0.01, "max_steps": 200}
    quick |= {"refit": False}
    pipeline.train(frame, "time", folder / "model", id_column="prediction", progress=False, **quick)
    return folder


@pytest.fixture(scope="module")
def frame(folder):
    return pd.read_csv(folder / "data.csv")


@pytest.fixture(scope="module")
def predicted(cli, folder):
    return cli("predict", model_dir=folder / "model", data=folder / "data.csv").lines


def test_a_large_label_keeps_its_digits_and_its_errors_are_true(folder, frame, predicted):
    errors = np.array([row["prediction"] for row in predicted]) - frame["time"]
    scores = pipeline.evaluate(folder / "model", frame)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert scores["mae"] == pytest.approx(np.mean(abs(errors)), rel=1e-3)
    assert scores["label/mean"] == pytest.approx(frame["time"].mean(), abs=0.01)
    assert scores["rmse"] < frame["time"].std() / 3


def test_any_column_name_works_in_the_export_and_the_output(folder, frame, predicted):
    expected = pytest.approx([row["prediction"] for row in predicted], abs=0.01)
    assert [row["prediction_id"] for row in predicted] == list(frame["prediction"])
    rows = estkit.Predictor(folder / "model").predict(frame[[*NAMES]].to_dict("records"))
    assert [row["prediction"] for row in rows] == expected
    loaded = tf.saved_model.load(str(estkit.export.find_export(folder / "model")))
    inputs = {name: tf.constant(frame[column]) for column, name in NAMES.items()}
    assert loaded.signatures["serving_default"](**inputs)["prediction"].numpy().tolist() == expected


@pytest.mark.skipif(tf.__version__ < "2.22", reason="older releases check fewer names")
@given(st.lists(st.text("a _2²if", min_size=1, max_size=3), unique=True))
def test_input_names_never_collide_and_change_only_where_they_must(columns):
    def signature(names):
        specs = dict.fromkeys(names, tf.TensorSpec([]))
        return function_type.from_structured_signature(((), specs))

    names = input_names(columns)
    assert len(signature(names.values()).parameters) == len(columns)
    kept = [column for column in columns if names[column] == column]
    for column in set(columns) - set(kept):
        with pytest.raises(ValueError, match="parameter name"):
            signature([*kept, column])


@pytest.mark.parametrize(
    "name", ["saved_model.pb", "variables/variables.data-*", "variables/*index"]
)
def test_a_damaged_export_is_named_and_training_again_replaces_it(
    cli, folder, frame, tmp_path, name
):
    model = shutil.copytree(folder / "model", tmp_path / "model")
    (path,) = estkit.export.find_export(model).glob(name)
    os.truncate(path, path.stat().st_size // 2)
    for command in ("predict", "evaluate"):
        outcome = cli(command, model_dir=model, data=folder / "data.csv")
        assert (outcome.code, len(outcome.err.splitlines())) == (2, 1)
        assert "Cannot load the export" in outcome.err
    if name == "saved_model.pb":
        pipeline.train(frame, None, model, progress=False)
        assert len(estkit.Predictor(model).predict(frame)) == len(frame)


def test_a_path_that_tensorflow_would_misread_gets_one_message(cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, copy = folder / "data.csv", shutil.copytree(folder / "model", tmp_path / "copy [1]")
    for outcome, fragment in [
        (cli("evaluate", model_dir=copy, data=data, raw_weights=True), "* ? ["),
        (cli("export", model_dir=copy, export_dir="out"), "* ? ["),
        (cli("train", train_data=data, label="time", model_dir="file:///models/m"), "is a URL"),
        (cli("export", model_dir=folder / "model", export_dir="file:///out"), "is a URL"),
    ]:
        assert (outcome.code, len(outcome.err.splitlines())) == (2, 1)
        assert fragment in outcome.err
    with pytest.raises(estkit.UsageError, match=r"\* \? \["):
        estkit.Predictor(copy)
    assert list(tmp_path.iterdir()) == [copy]


def test_an_export_that_does_not_fit_leaves_nothing(folder, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(estkit.UsageError, match=r"Cannot export to .*: File too large\.$"):
            pipeline.export(folder / "model", tmp_path / "new" / "exports")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_standard_output_gets_one_line(folder):
    command = [sys.executable, "-m", "estkit", "inspect", f"--data={folder}/data.csv"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith(
        "estkit: Cannot write to standard output: No space left on device.\n"
    )


def test_escape_codes_are_shown_as_text(cli, tmp_path):
    rows = "".join(f"{i * 1.5},{i % 3},\x1b]0;{'ab'[i % 2]}\x07\n" for i in range(40))
    (tmp_path / "data.csv").write_text(f"x\x1b[31m,first,y\n{rows}")
    flags = {"train_data": tmp_path / "data.csv", "model_dir": tmp_path / "model", "max_steps": 1}
    outcome = cli("train", "--label=y", **flags)
    assert outcome.json
    assert not {"\x1b", "\x07"} & set(outcome.err + outcome.out)
    assert r"x\x1b[31m" in outcome.err

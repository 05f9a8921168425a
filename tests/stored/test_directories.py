"""Model directories that were stored on TensorFlow 2.15.1 still serve, export and train."""

import copy
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import estkit
from estkit import pipeline, report
from estkit.pipeline.scoring.validation import ScoredRows
from estkit.training.scoreboard import stored_history
from tests.stored import make_directories


def unpack(archive, folder):
    with tarfile.open(Path(__file__).with_name(archive)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
    return folder


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def assert_close(found, expected, tolerance):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)
    else:
        assert found == expected


def test_a_directory_with_every_kind_of_column_opens_whole(tmp_path):
    unpack("format_1.tar.gz", tmp_path)
    data, model = tmp_path / "data.jsonl", tmp_path / "model"

    def probabilities(path):
        return [row["probabilities"] for row in estkit.Predictor(path).predict(rows_of(data))]

    # The stored export holds the graph as it was; a new one is built by today's code.
    rebuilt = pipeline.export(model, tmp_path / "rebuilt")
    np.testing.assert_allclose(probabilities(rebuilt), probabilities(model), atol=1e-5)
    assert pipeline.train(data, "label", model, max_steps=25).global_step == 25
    # Leaving out a row of totals would move the split.
    assert json.loads((model / "run.json").read_text())["settings"]["rows_as_is"]


FORMAT_1 = [
    f"{family}-{task}"
    for family in ("dnn", "rnn")
    for task in ("binary", "multiclass", "multilabel", "regression", "tagging")
    if (family, task) != ("dnn", "tagging")
]
# Format 1 did not store the positive class. It was the second, in alphabetical order.
POSITIVE_IN_FORMAT_1 = {"dnn-binary": "yes", "rnn-binary": "no"}


def in_todays_terms(name, stage, rows):
    """What format 1 gave, under the documented changes of meaning."""
    stage = copy.deepcopy(stage)
    if name.endswith("tagging"):  # It gave the tags without their tokens.
        for prediction, row in zip(stage["predictions"], rows, strict=True):
            prediction["tokens"] = row["tokens"]
    if name.endswith("binary"):  # It summed the Brier score over both classes.
        stage["metrics"]["brier_score"] /= 2
        stage["metrics"]["positive_label"] = POSITIVE_IN_FORMAT_1[name]
    if name.endswith(("binary", "multilabel")):
        stage["metrics"]["threshold"] = 0.5
    return stage


def as_released(found):
    """Without the metric that no release had."""
    if not isinstance(found, dict):
        return found
    return {key: as_released(each) for key, each in found.items() if key != "median_error"}


def assert_predicts_and_scores(folder, expected, tolerance):
    model, test = folder / "model", folder / "test.jsonl"
    assert_close(list(pipeline.predict(model, test)), expected["predictions"], tolerance)
    assert_close(as_released(pipeline.evaluate(model, test)), expected["metrics"], 1e-4)


def resume(folder):
    model, train = folder / "model", folder / "train.jsonl"
    settings = {"max_steps": make_directories.RESUMED_STEPS, "progress": False}
    if folder.name == "dnn-binary":  # Its evaluation set has moved.
        with pytest.raises(estkit.UsageError, match="Give --eval_data again"):
            pipeline.train(train, None, model, **settings)
        settings["eval_data"] = folder / "test.jsonl"
    shutil.rmtree(model / "export")  # Today's code makes the next, from the stored encoding.
    return pipeline.train(train, None, model, **settings)


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    return unpack("format_1_by_task.tar.xz", tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    return unpack("format_2_by_task.tar.xz", tmp_path_factory.mktemp("stored"))


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_predicts_and_resumes_as_it_did(format_1, name):
    folder = format_1 / name
    stages, rows = (
        json.loads((folder / "expected.json").read_text()),
        rows_of(folder / "test.jsonl"),
    )
    stored, resumed = (in_todays_terms(name, stages[key], rows) for key in ("stored", "resumed"))
    assert_predicts_and_scores(folder, stored, 1e-5)

    model = folder / "model"
    before, result = stored_history(model), resume(folder)
    assert_close(list(pipeline.predict(model, folder / "test.jsonl")), resumed["predictions"], 1e-4)
    assert result.positive_label == POSITIVE_IN_FORMAT_1.get(name)
    if result.positive_label:  # Old and new checkpoints compete on today's scale.
        scores = {each["step"]: each["metrics"]["validation"] for each in stored_history(model)}
        assert result.best_step == make_directories.RESUMED_STEPS
        assert scores[result.best_step]["brier_score"] == result.metrics["brier_score"]
        for each in before:
            doubled = each["metrics"]["validation"]["brier_score"]
            assert scores[each["step"]]["brier_score"] == doubled / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", make_directories.RUNS)
def test_format_2_predicts_reports_and_resumes_as_it_did(format_2, name):
    folder = format_2 / name
    model, test = folder / "model", folder / "test.jsonl"
    expected = json.loads((folder / "expected.json").read_text())
    assert_predicts_and_scores(folder, expected["stored"], 1e-5)
    figures = as_released(make_directories.figures(report.analyse(model)))
    assert_close(figures, expected["stored"]["report"], 1e-4)
    if name == make_directories.WITH_ONNX:
        rebuilt = pipeline.export(model, folder / "rebuilt", format="onnx")
        for export in (folder / "onnx", rebuilt):
            assert_close(list(pipeline.predict(export, test)), expected["onnx"], 1e-5)

    scores = as_released(make_directories.scores(resume(folder)))
    assert_close(scores, expected["resumed"]["result"], 1e-4)
    assert ScoredRows.load(model / "validation.arrow").batch is None
    assert_close(list(pipeline.predict(model, test)), expected["resumed"]["predictions"], 1e-4)

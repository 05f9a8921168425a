"""Model directories that were stored on TensorFlow 2.15.1 still serve, export and train."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import estkit
from estkit import pipeline
from estkit.data import Schema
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


@pytest.fixture(scope="module")
def by_task(tmp_path_factory):
    return unpack("format_1_by_task.tar.xz", tmp_path_factory.mktemp("stored"))


@pytest.mark.slow
@pytest.mark.parametrize("name", make_directories.RUNS)
def test_each_family_and_task_predicts_and_resumes_as_it_did(by_task, name):
    folder = by_task / name
    model, train, test = folder / "model", folder / "train.jsonl", folder / "test.jsonl"
    expected = json.loads((folder / "expected.json").read_text())
    if name.endswith("tagging"):  # Format 1 gave the tags without their tokens.
        for stage in ("stored", "resumed"):
            for prediction, row in zip(expected[stage]["predictions"], rows_of(test), strict=True):
                prediction["tokens"] = row["tokens"]
    assert_close(list(pipeline.predict(model, test)), expected["stored"]["predictions"], 1e-5)
    metrics, label = expected["stored"]["metrics"], Schema.load(model / "schema.json").label
    if name.endswith("binary"):  # Format 1 took the second class, and summed Brier over both.
        metrics |= {"positive_label": label.classes[1], "brier_score": metrics["brier_score"] / 2}
    if name.endswith(("binary", "multilabel")):
        metrics["threshold"] = 0.5
    assert_close(pipeline.evaluate(model, test), metrics, 1e-4)

    settings = {"max_steps": make_directories.RESUMED_STEPS, "progress": False}
    if "eval_data" in make_directories.RUNS[name]:
        with pytest.raises(estkit.UsageError, match="Give --eval_data again"):
            pipeline.train(train, None, model, **settings)
        settings["eval_data"] = test
    shutil.rmtree(model / "export")  # Today's code makes the next, from the stored encoding.
    result = pipeline.train(train, None, model, **settings)
    assert_close(list(pipeline.predict(model, test)), expected["resumed"]["predictions"], 1e-4)
    assert result.positive_label == metrics.get("positive_label")
    if result.positive_label:  # Old and new checkpoints compete on the old scale.
        scores = {each["step"]: each["metrics"]["validation"] for each in stored_history(model)}
        assert result.best_step == make_directories.RESUMED_STEPS
        doubled = pytest.approx(2 * result.metrics["brier_score"], rel=1e-5)
        assert scores[result.best_step]["brier_score"] == doubled

"""Model directories that were stored on TensorFlow 2.15.1 still serve, export and train."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import estkit


@pytest.mark.parametrize("archive", ["format_1.tar.gz"])
def test_a_stored_directory_opens_whole(archive, tmp_path):
    with tarfile.open(Path(__file__).with_name(archive)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path)
    data, model = tmp_path / "data.jsonl", tmp_path / "model"
    rows = [json.loads(line) for line in data.read_text().splitlines()]

    def probabilities(path):
        return [row["probabilities"] for row in estkit.Predictor(path).predict(rows)]

    # The stored export holds the graph as it was; a new one is built by today's code.
    rebuilt = estkit.pipeline.export(model, tmp_path / "rebuilt")
    np.testing.assert_allclose(probabilities(rebuilt), probabilities(model), atol=1e-5)
    assert estkit.pipeline.train(data, "label", model, max_steps=25).global_step == 25

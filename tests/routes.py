"""The ways to get predictions from a model directory, for tests that they agree."""

import pandas as pd
import pytest

import estkit
from estkit import pipeline
from tests.onnx.support import exported
from tests.serve.serving import serving
from tests.stored.examples import write


@pytest.fixture(scope="module")
def routes(model):
    """Each takes rows, and gives their predictions. The test's module has the fixture `model`."""
    onnx, predictor = exported(model), estkit.Predictor(model)
    with serving(model) as server:
        yield {
            "Predictor": predictor.predict,
            "frame": lambda rows: predictor.predict(pd.DataFrame(rows)),
            "server": lambda rows: server.predict(*rows),
            "ONNX": estkit.Predictor(onnx).predict,
            "file": lambda rows: pipeline.predict(onnx, write(model.parent / "new.jsonl", rows)),
        }


def numbers(predictions):
    return [each["prediction"] if isinstance(each, dict) else each for each in predictions]

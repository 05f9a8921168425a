"""Rows of weight 0 have no effect."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from estkit import pipeline
from estkit.pipeline.store.directory import Run
from estkit.sklearn import Classifier

QUICK = {"max_steps": 5, "progress": False, "hidden_units": [4]}


def frames(task):
    """Clean rows, and the same among rows of weight 0 whose values are all wild."""
    random = np.random.default_rng(0)
    x, weights = random.normal(size=120), random.integers(1, 4, 120)
    label = x + random.normal(size=120) if task == "number" else np.where(x > 0.5, "up", "down")
    columns = {"x": x, "gap": x**2, "colour": random.choice(["red", "blue"], 120), "same": 1}
    clean = pd.DataFrame(columns | {"shop": np.arange(120) // 3, "w": weights, "y": label})
    wild = {"x": -9999.0, "gap": np.nan, "colour": "void", "same": 2, "shop": 77, "w": 0}
    junk = pd.DataFrame(wild | {"y": 1e6 if task == "number" else "wild"}, np.arange(40) * 3 - 0.5)
    return clean, pd.concat([clean, junk]).sort_index().reset_index(drop=True)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("number", {"group_column": "shop"}),
        ("class", {"threshold": "auto", "model": "dnn", "refit": False}),
    ],
)
def test_the_run_is_that_of_the_other_rows(tmp_path, task, settings):
    found = []
    for name, rows in zip(("clean", "mixed"), frames(task), strict=True):
        result = pipeline.train(rows, "y", tmp_path / name, weight_column="w", **QUICK, **settings)
        run, scores = Run.load(tmp_path / name), pipeline.evaluate(tmp_path / name, rows)
        result = dataclasses.replace(result, export_dir=None, warnings=())
        found.append((run.schema, run.encoding, result, scores))
    assert found[0] == found[1]
    assert len(pipeline.predict_table(tmp_path / "mixed", rows)) == 160


def test_a_classifier_gives_their_class_no_probability():
    rows = frames("class")[1]
    model = Classifier(**QUICK).fit(rows[["x"]], rows["y"], sample_weight=rows["w"])
    assert model.classes_.tolist() == ["down", "up", "wild"]
    probabilities = model.predict_proba(rows[["x"]])
    np.testing.assert_allclose(probabilities[:, :2].sum(1), 1, atol=1e-6)
    assert (model.classes_[probabilities.argmax(1)] == model.predict(rows[["x"]])).all()

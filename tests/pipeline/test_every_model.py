"""The checks that every task and every family must pass."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import data, pipeline
from tests.pipeline import toys
from tests.stored import examples

SMALL = {"dnn": {"hidden_units": [4]}, "rnn": {"units": [3], "hidden_units": [4]}}
TOYS = {(toys.Linear.name, "binary"), ("dnn", toys.Counts.name)}
QUICK, SLOW = {("dnn", toys.Counts.name), ("rnn", "tagging")}, pytest.mark.slow


def pairs():
    """All of estkit's own that can be trained, and each toy once."""
    for family, task in itertools.product(pipeline.FAMILIES, pipeline.TASKS):
        is_toy = family == toys.Linear.name or task == toys.Counts.name
        if (family, task) in TOYS or not (is_toy or (family, task) == ("dnn", "tagging")):
            yield pytest.param(family, task, marks=() if (family, task) in QUICK else SLOW)


def rows_for(task, **options):
    """Columns make graphs slow to build, so only the binary task gets every kind."""
    unused = () if task == "binary" else ("weight", "date", "series")
    rows = list(examples.rows(pipeline.TASKS[task].reads.value, **options))
    # Spellings that a file's reader tidies.
    rows[0] |= {"number": 1.0, "colour": "\xa0rose\u0301 ", "date": "15 Mar 2020"}
    rows[0]["tokens"][0] = " cafe\u0301"
    return [{key: value for key, value in row.items() if key not in unused} for row in rows]


def served(export_dir, row):
    """What the SavedModel gives for one row, with nothing of estkit's in between."""
    model = tf.saved_model.load(str(export_dir))
    serve = model.signatures["serving_default"]
    specs = serve.structured_input_signature[1]
    found = serve(**{name: tf.constant([row[name]], spec.dtype) for name, spec in specs.items()})
    return {key: value.numpy()[0] for key, value in found.items()}


def numbers(row):
    found = row.get("probabilities", row["prediction"])
    if isinstance(found, list) and isinstance(found[0], dict):
        return [list(step.values()) for step in found]
    return list(found.values()) if isinstance(found, dict) else found


@pytest.mark.parametrize(("family", "task"), list(pairs()))
def test_trains_resumes_exports_and_predicts_alike_on_every_route(
    family, task, tiny_encoder, tmp_path
):
    train = examples.write(tmp_path / "train.jsonl", rows_for(task)[1:])
    rows = rows_for(task, count=6, seed=1)
    test, model = examples.write(tmp_path / "test.jsonl", rows), tmp_path / "model"

    settings = {"model": family, "task": task, "id_column": "id", **SMALL.get(family, {})}
    settings |= {"pretrained": tiny_encoder} if family == "transformer" else {}
    first = pipeline.train(train, "label", model, max_steps=4, progress=False, **settings)
    resumed = pipeline.train(train, None, model, max_steps=8, progress=False)
    assert (first.global_step, resumed.global_step) == (4, 8)
    assert pipeline.TASKS[task].selection_metric in resumed.metrics
    assert pipeline.evaluate(model, test)["examples"] == len(rows)

    from_file = list(pipeline.predict(model, test))
    assert [row["id"] for row in from_file] == [row["id"] for row in rows]
    for by_file, by_row in zip(from_file, estkit.Predictor(model).predict(rows), strict=True):
        np.testing.assert_allclose(numbers(by_row), numbers(by_file), rtol=1e-5, atol=1e-5)
        if "probabilities" in by_row:
            assert by_row["prediction"] == by_file["prediction"]
    found = numbers(served(resumed.export_dir, rows[0]))
    np.testing.assert_allclose(found, numbers(from_file[0]), rtol=1e-5, atol=1e-5)


def test_a_family_that_reads_no_steps_refuses_tagging(tmp_path):
    train = examples.write(tmp_path / "train.jsonl", examples.rows(data.Task.TAGGING.value))
    with pytest.raises(estkit.UsageError, match="Leave out --model dnn"):
        pipeline.train(train, "label", tmp_path / "model", model="dnn")

"""A class in a table is all that a new task, family or format needs."""

import json

import numpy as np
import pytest

import estkit
from estkit import pipeline
from tests.pipeline import toys
from tests.stored import examples


def test_a_task_a_family_and_a_format_from_outside_work_through_the_command(cli, tmp_path):
    random = np.random.default_rng(0)
    shops = random.choice(["small", "large"], 1000)
    visits = random.poisson(np.where(shops == "large", 9, 2))
    rows = ({"shop": s, "visits": v} for s, v in zip(shops.tolist(), visits.tolist(), strict=True))
    data, model = examples.write(tmp_path / "t.jsonl", rows), tmp_path / "model"
    chosen = {"task": toys.Counts.name, "model": toys.Linear.name, "max_steps": 200}
    result = cli("train", train_data=data, label="visits", model_dir=model, **chosen).json

    found = estkit.Predictor(result["export_dir"]).predict([{"shop": "small"}, {"shop": "large"}])
    assert [row["prediction"] for row in found] == pytest.approx([2, 9], abs=0.5)
    path = cli("export", model_dir=model, export_dir=tmp_path, format=toys.Shapes.name).out.strip()
    assert json.loads((tmp_path / path).read_text())["linear_model/one_hot/weights"] == [2, 1]
    assert "counts" in cli("train", "--help").out
    schema = cli("inspect", data=data, label="visits", task="counts").json
    assert schema["label"]["task"] == "regression"


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(estkit.UsageError, match="already a task 'binary'"):
        pipeline.TASKS.add(type("Mine", (toys.Counts,), {"name": "binary"}))


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(estkit.UsageError, match=r"no model 'dn'\. Did you mean 'dnn'"):
        pipeline.FAMILIES["dn"]

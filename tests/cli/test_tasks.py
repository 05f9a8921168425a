"""Each kind of task, from a file to predictions in the user's own terms."""

import json

import numpy as np
import pytest
from sklearn import metrics

import estkit

pytestmark = pytest.mark.slow

QUICK = {"max_steps": 150, "learning_rate": 0.01, "batch_size": 32}
QUICK |= {"refit": False}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_the_demo_learns_the_speakers(cli, tmp_path):
    outcome = cli("demo", model_dir=tmp_path, max_steps=200)
    assert outcome.json["metrics"]["examples"] == 370
    assert outcome.json["metrics"]["accuracy"] > 0.9
    (row,) = estkit.Predictor(tmp_path).predict([{"frames": [[0.0] * 12] * 3}])
    assert row["prediction"] in range(1, 10)


def test_weighted_regression_is_scored_in_the_labels_unit(tmp_path):
    random = np.random.default_rng(0)
    vectors, weight = random.normal(size=(400, 3)), random.integers(0, 3, 400)
    price = 300_000 + 50_000 * (vectors[:, 0] - vectors[:, 2])
    price[weight == 0] = 0  # wrong, and harmless only if the weights count
    rows = zip(vectors.tolist(), weight.tolist(), price.tolist(), strict=True)
    path = write_lines(tmp_path / "t.jsonl", ({"v": v, "w": w, "price": p} for v, w, p in rows))
    model = tmp_path / "model"
    params = {"learning_rate": 0.01, "hidden_units": [32], "dropout": 0}
    estkit.pipeline.train(path, "price", model, weight_column="w", max_steps=300, params=params)
    predicted = [row["prediction"] for row in estkit.pipeline.predict(model, path)]
    rmse = metrics.mean_squared_error(price, predicted, sample_weight=weight) ** 0.5
    assert estkit.pipeline.evaluate(model, path)["rmse"] == pytest.approx(rmse, rel=1e-3)
    assert rmse < 15_000


def test_text_with_several_labels_and_a_context_column(cli, tmp_path):
    random = np.random.default_rng(0)
    rows = []
    for _ in range(400):
        words = random.choice(["the", "cat", "and", "a", "dog", "sat", "by", "me"], 6).tolist()
        place = str(random.choice(["farm", "town"]))
        topics = sorted({*words, place} & {"cat", "dog", "farm"})
        rows.append({"text": " ".join(words) + ".", "place": place, "topics": topics})
    path = write_lines(tmp_path / "train.jsonl", rows)
    model = tmp_path / "model"
    assert cli("train", train_data=path, label="topics", model_dir=model, units=16, **QUICK).json
    new = [
        {"text": "The DOG sat by a zebra, and a cat", "place": "town"},
        {"text": "", "place": "farm"},
        {"text": "the a and sat by me.", "place": "town"},
    ]
    output = tmp_path / "out.jsonl"
    cli("predict", model_dir=model, data=write_lines(tmp_path / "new.jsonl", new), output=output)
    found = [set(json.loads(line)["prediction"]) for line in output.read_text().splitlines()]
    assert (found[0], found[2]) == ({"cat", "dog"}, set())
    assert "farm" in found[1]


def test_tagging_carries_over_to_unseen_words(cli, tmp_path):
    random = np.random.default_rng(0)

    def sentence():
        tags = random.choice(["NAME", "PAST", "NUMBER"], random.integers(1, 7)).tolist()
        stems = ["".join(random.choice(list("bcfgkl"), 3)) for _ in tags]
        forms = [
            {"NAME": stem.title(), "PAST": stem + "ed", "NUMBER": str(random.integers(999))}[tag]
            for stem, tag in zip(stems, tags, strict=True)
        ]
        return {"words": forms, "tags": tags}

    path = write_lines(tmp_path / "train.jsonl", (sentence() for _ in range(300)))
    model = tmp_path / "model"
    outcome = cli("train", train_data=path, label="tags", model_dir=model, units=16, **QUICK)
    assert outcome.json["metrics"]["accuracy"] > 0.95
    new = write_lines(
        tmp_path / "new.jsonl", [{"words": ["Zoe", "jumped", "42"]}, {"words": ["Al"]}]
    )
    found = cli("predict", model_dir=model, data=new).lines
    assert [row["prediction"] for row in found] == [["NAME", "PAST", "NUMBER"], ["NAME"]]


def test_a_file_too_small_to_split_is_scored_on_itself(cli, tmp_path):
    (tmp_path / "tiny.csv").write_text("x,y\n0.5,a\n2.5,b\n1.1,c\n")
    outcome = cli("train", train_data=tmp_path / "tiny.csv", label="y", model_dir=tmp_path, **QUICK)
    assert outcome.json["scored_on"] == "training"
    assert outcome.json["metrics"]["accuracy"] == 1

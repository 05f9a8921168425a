import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from estkit import UsageError, pipeline
from tests.pretrained import tiny

pytestmark = pytest.mark.slow


def settings_of(model):
    return json.loads((model / "run.json").read_text())["settings"]


@pytest.fixture
def texts(tmp_path):
    lines = [f"red fox runs {'far ' * (30 if n < 3 else 1)}{n},{'ab'[n % 2]}\n" for n in range(40)]
    (path := tmp_path / "texts.csv").write_text("".join(["text,y\n", *lines]))
    return path


def test_auto_fetches_no_encoder_and_points_to_the_transformer(cli, texts, tmp_path):
    model = tmp_path / "model"
    outcome = cli("train", train_data=texts, label="y", model_dir=model, max_steps=1, units=2)
    assert "--model transformer" in outcome.err
    assert settings_of(model)["model"] == "rnn"
    assert not (model / "pretrained").exists()


def test_pretrained_implies_the_transformer_which_warns_of_long_texts(cli, texts, tmp_path):
    model, encoder = tmp_path / "model", tiny.write(tmp_path / "tiny")
    flags = {"train_data": texts, "label": "y", "model_dir": model, "max_steps": 1}
    refused = cli("train", pretrained=tmp_path / "absent", **flags)
    assert (refused.code, model.exists()) == (2, False)

    warning = "3 of 40 texts in 'text' are longer than the 24 word pieces"
    assert warning in " ".join(cli("train", pretrained=encoder, **flags).json["warnings"])
    assert settings_of(model)["model"] == "transformer"
    encoder.rename(tmp_path / "gone")
    assert warning in cli("predict", model_dir=model.rename(tmp_path / "moved"), data=texts).err


def test_text_that_the_encoder_cannot_tokenise_is_refused_or_warned_of(
    tiny_encoder, tmp_path, caplog
):
    def rows(text):
        return pa.table(
            {"text": [f"{text} red fox {n}" for n in range(10, 50)], "y": ["a", "b"] * 20}
        )

    def train(text):
        pipeline.train(rows(text), "y", tmp_path / "m", pretrained=tiny_encoder, max_steps=1)

    # 24 of 32 characters, though only one word in four
    with pytest.raises(UsageError, match=r"75% of the text in 'text'.* Thai .*multilingual-cased"):
        train("อาหารของเรา" * 2 + "มา")
    train("ກາ")
    assert "cannot tokenise 20% of the text" in caplog.text
    assert "Lao script, try --pretrained sentence-transformers/LaBSE" in caplog.text
    assert "put spaces" not in caplog.text
    assert len(pipeline.predict_table(tmp_path / "m", rows("a" * 192))) == 40
    assert "96% of the text in 'text', and reads that as its unknown token. Try --m" in caplog.text
    assert "put spaces" in caplog.text


def test_the_wide_part_learns_ids_that_are_too_rare_to_embed(tmp_path):
    random = np.random.default_rng(0)
    users, effects = random.integers(0, 300, 4000), random.normal(0, 2, 300)
    clicks = random.logistic(size=4000) < effects[users]
    table = pa.table({"user": [f"u{user}" for user in users], "click": clicks})
    model, settings = tmp_path / "model", {"max_steps": 100, "progress": False}
    pipeline.train(table[:3000], "click", model, hidden_units=[4], **settings)
    shares = (np.bincount(users[:3000], clicks[:3000], 300) + 1) / (
        np.bincount(users[:3000], None, 300) + 2
    )
    by_counting = roc_auc_score(clicks[3000:], shares[users[3000:]])
    assert pipeline.evaluate(model, table[3000:])["auc"] > by_counting - 0.02


@pytest.mark.parametrize(
    ("label", "repeated", "tolerance"),
    [
        (np.abs, 0, None),
        (np.abs, 8, 0.08),
        (np.abs, 30, 0.1),
        (np.signbit, 8, 0.02),
        (np.signbit, 30, 0.05),
    ],
)
def test_a_table_gets_the_ensemble_and_a_tolerance_if_rows_repeat(
    label, repeated, tolerance, tmp_path
):
    x = np.resize(np.random.default_rng(0).normal(size=100 - repeated), 100)
    settings = {"max_steps": 1, "hidden_units": [2], "progress": False}
    settings |= {"model": "dnn", "refit": False}
    pipeline.train(pa.table({"x": x, "y": label(x)}), "y", tmp_path, **settings)
    assert settings_of(tmp_path)["params"]["ensemble_size"] == 8
    assert settings_of(tmp_path).get("tolerance") == tolerance

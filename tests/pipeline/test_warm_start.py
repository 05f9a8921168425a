"""A run that starts from another's weights."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

import estkit
from estkit import pipeline
from estkit.pipeline.store.directory import Run
from tests.pipeline.test_every_model import numbers
from tests.stored import examples
from tests.stored.test_directories import rows_of, unpack

# One step that moves nothing, so that the export holds the first weights.
STILL = {"max_steps": 1, "learning_rate": 1e-12, "linear_learning_rate": 1e-12}
STILL |= {"refit": False}


def table(count, seed, colours=("red", "green"), users=150):
    """The label follows the colour, and for red the size too."""
    random = np.random.default_rng(seed)
    size, colour = random.normal(50, 10, count), random.choice(colours, count)
    label = np.where((colour == "red") & (size < 50), "green", colour)
    user = [f"u{each}" for each in random.integers(0, users, count)]
    shape = random.choice(["round", "flat"], count)
    return pa.table({"size": size, "colour": colour, "shape": shape, "user": user, "label": label})


def probabilities(model, rows):
    return np.array([list(row["probabilities"].values()) for row in pipeline.predict(model, rows)])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm") / "source"
    small = {"hidden_units": [16], "ensemble_size": 2, "dropout": 0, "positive_label": "green"}
    small |= {"model": "dnn", "refit": False}
    pipeline.train(table(900, 0), "label", folder, max_steps=100, progress=False, **small)
    return folder


def test_a_new_category_and_class_leave_the_old_ones_and_are_then_learned(source, tmp_path, caplog):
    newer, test = (table(n, n, ("red", "green", "blue"), 200) for n in (900, 300))
    copy, model = shutil.copytree(source, tmp_path / "source"), tmp_path / "model"
    with caplog.at_level("INFO", "estkit"):
        pipeline.train(newer, "label", model, warm_start_from=copy, **STILL)
    assert "New classes of 'label': 'blue'" in caplog.text
    old, new = Run.load(source), Run.load(model)
    assert new.schema.label.classes == ("green", "red", "blue")
    assert new.encoding.encoders[0].edges == old.encoding.encoders[0].edges
    for name, values in old.encoding.encoders[1].vocabularies.items():
        assert new.encoding.encoders[1].vocabularies[name][: len(values)] == values
    users, counts = np.unique(newer["user"], return_counts=True)
    added = set(new.encoding.encoders[1].vocabularies["user"]) - set(values)
    assert set(users[counts > 4]) - set(values) <= added <= set(users[counts > 1])

    before, after = probabilities(source, test), probabilities(model, test)
    assert after[:, 2].max() < np.exp(-6)
    np.testing.assert_allclose(after[:, :2] / after[:, :2].sum(1, keepdims=True), before, atol=1e-5)

    learned = pipeline.train(
        newer, None, tmp_path / "on", warm_start_from=copy, max_steps=200, refit=False
    )
    assert learned.metrics["accuracy"] > 0.93
    shutil.rmtree(copy)
    resumed = pipeline.train(newer, None, tmp_path / "on", warm_start_from=copy, max_steps=205)
    assert resumed.global_step == 205


def test_it_scores_as_its_source_before_its_first_step(cli, source, tmp_path):
    train, test = (
        examples.write(tmp_path / f"{n}.jsonl", table(n, n).to_pylist()) for n in (80, 90)
    )
    flags = {"train_data": train, "eval_data": test, **STILL}
    outcome = cli("train", model_dir=tmp_path / "model", warm_start_from=source, **flags)
    expected = pipeline.evaluate(source, test)
    assert (
        expected["average_loss"]
        != pipeline.evaluate(source, test, raw_weights=True)["average_loss"]
    )
    assert outcome.json["positive_label"] == "green"
    assert outcome.json["metrics"]["average_loss"] == pytest.approx(expected["average_loss"], 1e-5)
    assert (
        f"Before the first step, validation accuracy is {expected['accuracy']:.4g}." in outcome.err
    )


@pytest.mark.parametrize(
    ("label", "settings", "message"),
    [
        ("shape", {}, "--label 'shape' would change"),
        (None, {"model": "rnn"}, "--model 'rnn' would change"),
        (None, {"ignore": ["size"]}, "--ignore .* would change"),
        (None, {"group_column": "user"}, "--group_column 'user' would change"),
        (None, {"hidden_units": [8]}, "differs from this run's .* Check --hidden_units"),
        (None, {"label_map": {"red": "Red"}}, "unknown label 'Red'"),
        (None, {"label_map": {"red": "pink"}, "task": "binary"}, "A binary label has 2 classes"),
        (None, {"warm_start_from": "nowhere"}, "--warm_start_from: .*nowhere holds no model"),
    ],
)
def test_what_the_weights_cannot_follow_is_refused(source, tmp_path, label, settings, message):
    with pytest.raises(estkit.UsageError, match=message):
        pipeline.train(
            table(60, 1), label, tmp_path / "m", **{"warm_start_from": source} | settings
        )
    assert not (tmp_path / "m").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("tagging", {"model": "rnn", "units": [3], "hidden_units": [], "cell_type": "gru"}),
        ("multilabel", {"model": "dnn", "hidden_units": [4]}),
        ("regression", {"model": "transformer", "hidden_units": [4]}),
    ],
)
def test_every_family_keeps_its_outputs_as_words_and_classes_grow(
    task, settings, tiny_encoder, tmp_path
):
    def without_dates(rows):
        return [{key: row[key] for key in row if key not in ("date", "weight")} for row in rows]

    old, new = (without_dates(examples.rows(task, seed=seed)) for seed in (0, 1))
    for row in new[::2]:
        row["colour"], row["tokens"][0] = "blue", "badger"
        row["label"] = row["label"] + 50 if task == "regression" else ["NEW", *row["label"][1:]]
    old, new = (examples.write(tmp_path / f"{i}.jsonl", rows) for i, rows in enumerate((old, new)))
    changed = {}
    if settings["model"] == "transformer":
        settings = {**settings, "pretrained": shutil.copytree(tiny_encoder, tmp_path / "encoder")}
        changed = {"trainable_layers": 0}
    pipeline.train(
        old, "label", tmp_path / "a", id_column="id", task=task, max_steps=30, **settings
    )
    shutil.rmtree(tmp_path / "encoder", ignore_errors=True)
    pipeline.train(new, None, tmp_path / "b", warm_start_from=tmp_path / "a", **STILL, **changed)

    for rows in zip(*(pipeline.predict(tmp_path / name, new) for name in "ab"), strict=True):
        before, after = (np.array(numbers(row)) for row in rows)
        if task != "regression":
            assert after.shape[-1] == before.shape[-1] + 1
            after = after[..., :-1]
        if task == "tagging":
            after /= after.sum(-1, keepdims=True)
        np.testing.assert_allclose(after, before, rtol=1e-4)


@pytest.mark.slow
def test_a_directory_of_format_1_is_a_source(tmp_path):
    unpack("format_1.tar.gz", tmp_path)
    data, source = tmp_path / "data.jsonl", tmp_path / "model"
    pipeline.train(data, None, tmp_path / "new", warm_start_from=source, **STILL)
    before, after = (estkit.Predictor(p).predict(rows_of(data)) for p in (source, tmp_path / "new"))
    np.testing.assert_allclose([*map(numbers, after)], [*map(numbers, before)], atol=1e-5)


def shop(seed, later):
    """At first only the price and the day vary. Later prices and labels are ten times as high."""
    random, count = np.random.default_rng(seed), 800
    price, cut = random.uniform(1, 9, count), random.uniform(0, 9, count) * later
    day = np.datetime64("2021-01-01") + random.integers(0, 300, count) + 900 * later
    offer = random.choice(["none", "gift"][: 1 + later], count)
    agent = [f"a{n}" if later else None for n in random.integers(0, 200, count).clip(60)]
    columns = {"price": price * 10**later, "day": day, "cut": cut, "offer": offer, "agent": agent}
    columns["age"] = np.where(later & (price < 2), np.nan, random.normal(-50 * later, 5, count))
    label = abs(price - 5) * 3 - cut + 4 * (offer == "gift")
    return pa.table({**columns, "y": label * 10**later})


@pytest.mark.slow
def test_new_columns_and_ranges_leave_the_predictions_and_are_then_learned(tmp_path):
    small = {"model": "dnn", "hidden_units": [16], "ensemble_size": 2, "progress": False}
    small |= {"refit": False}
    old, new, test = shop(0, False), shop(1, True), shop(2, True)
    pipeline.train(old, "y", tmp_path / "a", max_steps=50, **small)
    pipeline.train(new, None, tmp_path / "b", warm_start_from=tmp_path / "a", **STILL)
    run = Run.load(tmp_path / "b")
    assert len(run.schema.features) == 6
    assert run.encoding.label_scale == pytest.approx(np.std(new["y"]), 0.05)
    for rows in (old, test):
        before, after = (pipeline.predict_table(tmp_path / m, rows)["prediction"] for m in "ab")
        np.testing.assert_allclose(after, before, atol=1e-3)

    pipeline.train(
        new, None, tmp_path / "c", warm_start_from=tmp_path / "a", max_steps=400, refit=False
    )
    # Without the offer the error would be 20, and without the cut or the price, more.
    assert pipeline.evaluate(tmp_path / "c", test)["rmse"] < 10


@pytest.mark.slow
def test_an_rnn_gains_its_first_context_and_rescales_a_sequence_that_moved(tmp_path, caplog):
    def rows(factor, later):
        random = np.random.default_rng(0)
        steps = [(random.normal(5, 1, 2 + n % 3) * factor).tolist() for n in range(80)]
        idle = {"cut": random.normal(size=80) * later, "offer": ["a", "ab"[later]] * 40}
        idle["note"] = [f"it is row {n} here" if later else None for n in range(80)]
        return pa.table({"steps": steps, **idle, "y": ["up", "down"] * 40})

    pipeline.train(rows(1, False), "y", tmp_path / "a", max_steps=20, units=[3])
    start = {"warm_start_from": tmp_path / "a", **STILL}
    pipeline.train(new := rows(1, True), None, tmp_path / "b", **start)
    assert [c.name for c in Run.load(tmp_path / "b").schema.features] == ["cut", "offer", "steps"]
    assert "'note' was empty for the old model and varies now, but stays left out" in caplog.text
    before, after = (probabilities(tmp_path / name, new) for name in "ab")
    np.testing.assert_allclose(after, before, atol=1e-5)

    assert "scaled anew" not in caplog.text
    pipeline.train(rows(10, False), None, tmp_path / "c", **start)
    assert "'steps' have moved far from the old model's, and are scaled anew" in caplog.text
    np.testing.assert_allclose(probabilities(tmp_path / "c", rows(10, False)), before, atol=1e-4)

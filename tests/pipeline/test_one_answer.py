"""A row's answer does not depend on its batch, its padding, its route or its time zone."""

import datetime
import functools
import math
import zoneinfo

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import estkit
from estkit import pipeline
from tests.onnx.support import trained
from tests.routes import numbers
from tests.routes import routes as routes
from tests.stored.examples import write

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone.utc)
ZONES = ["Europe/Berlin", "UTC", "Asia/Tokyo", "America/St_Johns"]


def examples(count, seed):
    """Some lists are empty, and some end in a gap."""
    random = np.random.default_rng(seed)

    def some(values):
        return [values[index] for index in random.integers(len(values), size=random.integers(4))]

    return [
        {
            "at": START + datetime.timedelta(seconds=int(random.integers(365 * 86_400))),
            "user": {"age": int(random.integers(20, 60)), "member": bool(random.integers(2))},
            "words": some(["tea", "cake", "soup", None]),
            "steps": some([-1.5, 0.0, 2.5, None]),
            "label": float(random.normal()),
        }
        for _ in range(count)
    ]


def in_zone(rows, zone):
    return [
        {**row, "at": row["at"].astimezone(zoneinfo.ZoneInfo(zone)).isoformat()} for row in rows
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rows = in_zone(examples(200, seed=0), ZONES[0])
    return trained(tmp_path_factory.mktemp("one_answer"), rows, model="rnn", units=[4])


@settings(max_examples=10, phases=[Phase.generate])
@given(seed=st.integers(1, 999), zone=st.sampled_from(ZONES), order=st.permutations(range(6)))
def test_a_row_has_one_answer(routes, seed, zone, order):
    rows = examples(6, seed)
    alone = [numbers(routes["Predictor"]([row]))[0] for row in in_zone(rows, ZONES[0])]
    assert len(set(alone)) == len(rows)
    shuffled = in_zone([rows[index] for index in order], zone)
    for row in shuffled[::2]:
        user = row["user"]
        row["user"] = {"age": user["age"], "member": int(user["member"])}
    for name, route in routes.items():
        expected = pytest.approx([alone[index] for index in order], abs=1e-5)
        assert numbers(route(shuffled)) == expected, name


def test_evaluate_scores_those_answers(model, routes):
    rows = in_zone(examples(30, seed=1), "Asia/Tokyo")
    errors = np.subtract(numbers(routes["Predictor"](rows)), [row["label"] for row in rows])
    scores = pipeline.evaluate(model, write(model.parent / "test.jsonl", rows))
    assert scores["rmse"] == pytest.approx(math.sqrt(np.mean(errors**2)), abs=1e-5)


def test_the_graph_alone_takes_any_zone_and_any_padding(model, routes):
    loaded = tf.saved_model.load(str(estkit.export.find_export(model)))
    row = examples(1, seed=2)[0] | {"words": ["tea"], "steps": [2.5]}
    expected = numbers(routes["Predictor"]([row]))
    for padding, zone in enumerate(ZONES):
        found = loaded.signatures["serving_default"](
            at=tf.constant([in_zone([row], zone)[0]["at"]]),
            words=tf.constant([["tea"] + [""] * padding]),
            steps=tf.constant([[2.5] + [math.nan] * padding]),
            user_age=tf.constant([row["user"]["age"]], tf.float64),
            user_member=tf.constant([f"{row['user']['member']:d}"]),
        )
        assert found["prediction"].numpy().tolist() == pytest.approx(expected, abs=1e-5)


def test_a_time_with_no_zone_is_on_the_clock_of_the_training_data(routes):
    rows = in_zone(examples(6, seed=3), ZONES[0])
    naive = [{**row, "at": row["at"][:19]} for row in rows]
    assert routes["Predictor"](naive) == routes["Predictor"](rows)


def test_a_requests_steps_are_read_as_a_long_files_rows(tmp_path):
    flags = [True, False, None]
    rows = [
        {"id": n // 3, "t": n, "on": flags[n * n // 5 % 3], "label": n // 3 * 0.5}
        for n in range(90)
    ]
    model = trained(tmp_path, rows, sequence_by="id", time_column="t", units=[4])
    steps = [[row["on"] for row in rows[start : start + 3]] for start in range(0, 90, 3)]
    assert any(each[-1] is None for each in steps)
    approx = functools.partial(pytest.approx, abs=1e-5)
    expected = approx(numbers(pipeline.predict(model, tmp_path / "train.jsonl")))
    as_numbers = [{"on": [None if on is None else int(on) for on in each]} for each in steps]
    assert numbers(estkit.Predictor(model).predict(as_numbers)) == expected
    as_text = np.array([[str(on).replace("None", "NA") for on in each] for each in steps])
    assert numbers(estkit.Predictor(model).predict_batch({"on": as_text})) == expected

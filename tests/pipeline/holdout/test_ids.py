import numpy as np
import pyarrow as pa
import pytest

from estkit import pipeline
from estkit.pipeline.store.directory import Run

RANDOM = np.random.default_rng(0)
WHO = RANDOM.permutation(np.arange(600) // 4)
X, NOISE = RANDOM.normal(size=(2, 600))
TRAIT = RANDOM.normal(size=150)[WHO]
NAMES = np.char.add("p", WHO.astype(str))


def shared(held_out):
    return len(set(WHO[held_out]) & set(WHO[~held_out]))


@pytest.mark.parametrize(
    "label",
    [TRAIT > 0, (TRAIT > 0) ^ (np.arange(600) < 12), TRAIT > 1.5, TRAIT + NOISE / 10],
    ids=["class", "a few flipped", "rare class", "number"],
)
@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("patient_id", NAMES, {}),
        ("PatientNo", WHO, {}),
        ("scan_id", WHO, {"ignore": ["scan_id"]}),
        ("who", NAMES, {"id_column": "who"}),
    ],
)
def test_an_id_that_fixes_the_label_stays_on_one_side(split, label, name, values, settings):
    held_out, warnings = split(pa.table({"x": X, name: values, "y": label}), **settings)
    assert (held_out.sum(), shared(held_out)) == (pytest.approx(60, abs=4), 0)
    assert f"all but constant within each {name!r}" in warnings


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"user_id": WHO, "item_id": np.arange(600) % 30, "y": TRAIT + NOISE / 2}, {}),
        ({"user_id": WHO, "y": TRAIT + NOISE > 0}, {}),
        ({"user_id": WHO, "y": np.arange(600) < 3}, {}),
        ({"city": NAMES, "y": TRAIT > 0}, {}),
        ({"category_id": WHO, "y": TRAIT > 0}, {}),
        ({"patient_id": WHO, "y": TRAIT > 0}, {"auto_group": False}),
        ({"patient_id": WHO, "y": TRAIT > 0}, {"time_column": "x"}),
    ],
)
def test_other_rows_are_split_one_by_one(split, columns, settings):
    held_out, warnings = split(pa.table({"x": X, **columns}), **settings)
    assert shared(held_out) > 40
    assert "all but constant" not in warnings


def test_the_score_is_that_for_new_patients_also_after_a_warm_start(tmp_path):
    rows = pa.table({"x": X, "patient_id": NAMES, "y": TRAIT > 0})
    settings = {"max_steps": 60, "validation_fraction": 0.4, "progress": False}
    settings |= {"hidden_units": [8], "learning_rate": 0.03, "linear_learning_rate": 1.0}
    settings |= {"model": "dnn", "refit": False}
    grouped = pipeline.train(rows, "y", tmp_path / "grouped", **settings)
    assert grouped.metrics["accuracy"] == pytest.approx(0.5, abs=0.15)
    assert [each.name for each in Run.load(tmp_path / "grouped").schema.features] == ["x"]

    by_row = pipeline.train(rows, "y", tmp_path / "by_row", auto_group=False, **settings)
    assert by_row.metrics["accuracy"] > 0.8
    start = {
        "warm_start_from": tmp_path / "by_row",
        "max_steps": 1,
        "refit": False,
        "progress": False,
    }
    pipeline.train(rows, "y", tmp_path / "warm", auto_group=True, **start)
    warm = Run.load(tmp_path / "warm")
    assert (warm.settings.group_column, len(warm.schema.features)) == ("patient_id", 2)

import contextlib

import numpy as np
import pyarrow as pa
import pytest

from estkit.pipeline import run
from estkit.pipeline.settings import Settings

ROWS = 400
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
LEFT = X + NOISE > 0


@pytest.mark.parametrize(("name", "settings"), [("patient_id", {}), ("who", {"id_column": "who"})])
def test_an_id_on_both_sides_is_named_with_the_fix(split, name, settings):
    ids = np.array([f"p{index // 4}" for index in range(ROWS)])
    rows = pa.table({"x": X, name: ids, "y": LEFT})
    held_out, warnings = split(rows, **settings)
    shared = np.isin(ids[held_out], ids[~held_out]).sum()
    assert f"{shared} of 40 validation rows have a value of {name!r}" in warnings
    assert f"--group_column {name!r}" in warnings
    assert split(rows, group_column=name, **settings)[1] == ""


def test_ids_that_all_differ_are_no_leak(split):
    rows = pa.table({"x": X, "id": [f"p{index}" for index in range(ROWS)], "y": LEFT})
    assert split(rows, id_column="id")[1] == ""


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (np.where(LEFT, "closed", "open"), LEFT),
        (np.where(LEFT, 5 + NOISE**2, -1.0), LEFT),
        (pa.array(NOISE, mask=LEFT), LEFT),
        (np.exp(X + NOISE), X + NOISE),
    ],
    ids=["category", "number", "missing", "regression"],
)
def test_a_column_that_gives_the_label_away_is_named(split, column, label):
    _, warnings = split(pa.table({"x": X, "later": column, "y": label}))
    assert "Column 'later' alone all but gives the label 'y'" in warnings


@pytest.mark.parametrize("label", [np.sort(LEFT), X + NOISE / 3, np.arange(ROWS) < 4])
def test_sorted_rare_or_well_predicted_labels_are_no_leak(split, label):
    rows = pa.table({"x": X, "shop": np.where(NOISE > 0, "a", "b"), "y": label})
    assert "gives the label" not in split(rows)[1]


def test_an_evaluation_set_that_repeats_training_rows_is_named(tmp_path, caplog):
    rows = pa.table({"x": X, "y": LEFT})
    with contextlib.ExitStack() as stack:
        run.prepare(rows[:300], "y", tmp_path, Settings(eval_data=rows[270:]), stack)
    assert "30 of the 130 rows of" in caplog.text

import datetime

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from estkit import UsageError, pipeline


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, count, copies=1, jitter=0.0):
    """Random labels, for inputs that come `copies` times."""
    source = np.arange(count).repeat(copies)
    inputs = rng.normal(size=(12, count))[:, source] + jitter * rng.normal(size=(12, len(source)))
    return source, {f"x{i}": x for i, x in enumerate(inputs)} | {"y": source % 2}


@pytest.mark.parametrize("near", [False, True])
def test_copies_of_noise_give_an_auc_near_one_half(rng, tmp_path, near):
    source, columns = noise(rng, 300, copies=5, jitter=0.01 * near)
    settings = {"validation_fraction": 0.4, "max_steps": 150, "save_checkpoints_steps": 150}
    settings |= {"model": "dnn", "refit": False}
    if near:
        columns["recording"], settings["group_column"] = source, "recording"
    result = pipeline.train(pa.table(columns), "y", tmp_path, progress=False, **settings)
    assert result.metrics["auc"] == pytest.approx(0.5, abs=0.12)
    assert any("does not beat the baseline" in each for each in result.warnings)
    # It has learnt its training rows by heart, so a leak would have shown.
    assert pipeline.evaluate(tmp_path, pa.table(columns))["auc"] > 0.75


@pytest.mark.parametrize(("fraction", "rows"), [(None, 50), (0.3, 150), (0, 0)])
def test_the_share_is_as_asked(split, rng, fraction, rows):
    held_out, warnings = split(pa.table(noise(rng, 500)[1]), validation_fraction=fraction)
    assert (held_out.sum(), warnings) == (rows, "")


def test_equal_texts_stay_together_whatever_their_ids_and_labels(split, rng):
    texts = np.array([f"the words of message number {index}" for index in range(100)]).repeat(3)
    rows = pa.table({"key": np.arange(300), "text": texts, "y": rng.integers(2, size=300)})
    held_out, _ = split(rows, id_column="key")
    assert held_out.any()
    assert set(texts[held_out]).isdisjoint(texts[~held_out])


def test_inputs_with_few_values_are_not_copies(split, rng):
    colours = rng.choice(["red", "green", "blue"], 600)
    held_out, _ = split(pa.table({"colour": colours, "y": rng.integers(2, size=600)}))
    assert set(colours[held_out]) == set(colours[~held_out])


def test_groups_and_copies_both_stay_together(split, rng):
    source, columns = noise(rng, 200, copies=2)
    groups = (np.arange(400) + (np.arange(400) % 8 == 3)) // 4  # Some copies span two groups.
    held_out, _ = split(pa.table(columns | {"site": groups}), group_column="site")
    assert held_out.mean() == pytest.approx(0.1, abs=0.03)
    for numbers in (source, groups):
        assert set(numbers[held_out]).isdisjoint(numbers[~held_out])


@pytest.mark.parametrize("ignore", [None, ["when"]])
@pytest.mark.parametrize("spelling", ["{:%Y-%m-%d}", "{:%d/%m/%Y}", "{:%j}"])
def test_the_latest_rows_are_held_out(split, rng, spelling, ignore):
    days = rng.permutation(np.arange(100, 200).repeat(2))
    first = datetime.date(2021, 1, 1)
    times = [spelling.format(first + datetime.timedelta(int(day))) for day in days]
    rows = pa.table(noise(rng, 200)[1] | {"when": times})
    held_out, _ = split(rows, time_column="when", validation_fraction=0.2, ignore=ignore)
    np.testing.assert_array_equal(held_out, days >= 180)


def test_a_rare_class_is_on_both_sides_and_a_lone_row_is_named(split, rng):
    labels = np.array(["rare"] * 3 + ["lone"] + ["usual"] * 299)
    held_out, warnings = split(pa.table({"x": rng.normal(size=303), "y": labels}))
    assert set(labels[held_out]) == {"rare", "usual"}
    assert set(labels[~held_out]) == {"rare", "lone", "usual"}
    assert "No validation row has the label 'lone'" in warnings


def test_a_warm_start_holds_out_no_row_that_its_source_trained_on(split, rng, tmp_path_factory):
    rows, folder = pa.table(noise(rng, 600)[1]), tmp_path_factory.mktemp("source")
    parquet.write_table(rows[300:], old := folder / "old.parquet")
    pipeline.train(
        old, "y", folder, model="trees", max_steps=1, validation_fraction=0, progress=False
    )
    cold, _ = split(rows)
    assert cold[300:].any()
    warm, _ = split(rows, warm_start_from=folder)
    np.testing.assert_array_equal(warm, cold & (np.arange(600) < 300))
    old.unlink()
    assert "is not at hand" in split(rows, warm_start_from=folder)[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_column": "sit"}, r"no column 'sit' \(--group_column\). Did you mean 'site'"),
        ({"group_column": "y"}, "is the label"),
        ({"group_column": "site"}, "No rows of .* can be held out"),
        ({"time_column": "site"}, "--time_column must hold dates or numbers"),
        ({"time_column": "gap"}, "has no value in 1 of the rows, first in example 3"),
        ({"validation_fraction": 20}, "below 1, such as 0.1"),
        ({"time_column": "x0", "eval_data": __file__}, "with --eval_data none are"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(split, rng, settings, message):
    columns = noise(rng, 40)[1] | {"site": ["Oslo"] * 40, "gap": [1.5, 2, None, *range(37)]}
    with pytest.raises(UsageError, match=message):
        split(pa.table(columns), **settings)

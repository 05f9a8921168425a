"""One table, in many spellings and formats, gets one prediction for each row on every route."""

import csv
import datetime
import decimal
import json
import logging
import unicodedata

import hypothesis.strategies as st
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import tensorflow as tf
from hypothesis import Phase, given, settings

import estkit
from estkit import pipeline

CITIES = ["São Paulo", "Zürich", "New York"]
WORDS = ["café", "crème", "good", "bad", "très", "tea"]


def table(count, seed):
    random = np.random.default_rng(seed)
    return [
        {
            "price": round(random.uniform(1, 9), 2),
            "city": str(random.choice(CITIES)),
            "shop_code": int(random.integers(1, 4)),
            "open": bool(random.random() < 0.5),
            "day": datetime.date(2023, 1, 1) + datetime.timedelta(int(random.integers(365))),
            "review": " ".join(random.choice(WORDS, 5)),
            "steps": random.normal(size=random.integers(1, 4)).round(2).tolist(),
        }
        for _ in range(count)
    ]


def german(number):
    return f"{number:.2f}".replace(".", ",")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on a file with decimal commas and the day first."""
    folder = tmp_path_factory.mktemp("routes")
    rows = [
        {
            **row,
            "price": german(row["price"]),
            "day": f"{row['day']:%d/%m/%Y}",
            "y": german(row["price"]),
        }
        for row in table(200, seed=0)
    ]
    data = write_csv(folder / "train.csv", rows, ";")
    pipeline.train(data, "y", folder / "model", max_steps=3, units=[3], progress=False)
    return folder / "model"


@pytest.fixture(scope="module")
def predictor(model):
    return estkit.Predictor(model)


@pytest.fixture(scope="module")
def serve(model):
    loaded = tf.saved_model.load(str(estkit.export.find_export(model)))

    def serve(row):
        signature = loaded.signatures["serving_default"]
        specs = signature.structured_input_signature[1]
        found = signature(**{k: tf.constant([row[k]], spec.dtype) for k, spec in specs.items()})
        return float(found["prediction"][0])

    return serve


def write_csv(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for cells in (list(rows[0]), *(row.values() for row in rows)):
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in cells])
    book.save(path)
    return path


def write_parquet(path, rows):
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
    return path


def untidy(text):
    return f" {unicodedata.normalize('NFD', text).replace(' ', chr(0xA0))}\u2003"


# Spellings that are strings, which every route takes.
AS_TEXT = {
    "city": [str, untidy],
    "shop_code": [str, lambda code: f"{code}.0"],
    "open": [str, lambda flag: str(flag).upper(), "{:d}".format, ("no", "Yes").__getitem__],
    "day": [str, "{:%d/%m/%Y}".format, "{:%d %b %Y}".format, "{:%Y/%m/%d 00:00}".format],
    "review": [str, untidy],
}
# The SavedModel's inputs have one type each, so it cannot be sent these.
TYPED = {
    "price": [
        german,
        lambda price: f"{german(price)} €",
        lambda price: decimal.Decimal(str(price)),
    ],
    "shop_code": [int, float, np.int16],
    "open": [bool, np.bool_, int, float],
    "day": [lambda day: day, pd.Timestamp, np.datetime64],
    "steps": [np.array, tuple, json.dumps],
}
SOURCES = [
    lambda folder, rows: write_csv(folder / "a.csv", rows),
    lambda folder, rows: write_csv(folder / "a.tsv", rows, "\t", "utf-16"),
    lambda folder, rows: write_lines(folder / "a.jsonl", rows),
    lambda folder, rows: write_parquet(folder / "a.parquet", rows),
    lambda folder, rows: write_workbook(folder / "a.xlsx", rows),
    lambda folder, rows: pd.DataFrame(rows),
    lambda folder, rows: pl.DataFrame(rows),
    lambda folder, rows: pa.Table.from_pylist(rows),
]


def one_of_each(spellings):
    return st.fixed_dictionaries({name: st.sampled_from(ways) for name, ways in spellings.items()})


def respelled(rows, ways):
    return [{**row, **{name: way(row[name]) for name, way in ways.items()}} for row in rows]


def numbers(predictions):
    return [row["prediction"] for row in predictions]


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
@settings(max_examples=2, phases=[Phase.generate])  # Shrinking would take minutes.
@given(seed=st.integers(1, 99), ways=one_of_each(AS_TEXT))
def test_every_source_gives_the_savedmodels_prediction(model, serve, source, seed, ways):
    rows = table(4, seed)
    expected = list(map(serve, respelled(rows, dict.fromkeys(AS_TEXT, str))))
    assert len(set(expected)) == len(rows)
    found = pipeline.predict(model, source(model.parent, respelled(rows, ways)))
    assert numbers(found) == pytest.approx(expected, abs=1e-5)


@given(seed=st.integers(1, 99), ways=one_of_each(AS_TEXT), typed=one_of_each(TYPED))
def test_every_spelling_of_a_row_gives_one_prediction(predictor, serve, seed, ways, typed):
    rows = table(3, seed)
    expected = pytest.approx(
        list(map(serve, respelled(rows, dict.fromkeys(AS_TEXT, str)))), abs=1e-5
    )
    assert list(map(serve, respelled(rows, ways))) == expected
    assert numbers(predictor.predict(respelled(rows, ways))) == expected
    assert numbers(predictor.predict(respelled(rows, ways | typed))) == expected
    frame = pd.DataFrame(respelled(rows, ways | typed))
    assert numbers(predictor.predict(frame)) == expected
    assert numbers(predictor.predict(row for _, row in frame.iterrows())) == expected


def test_every_kind_of_missing_value_is_the_same(predictor, serve):
    expected = serve({**dict.fromkeys(AS_TEXT, ""), "price": np.nan, "steps": [np.nan]})
    rows = [dict.fromkeys(table(1, 0)[0], gap) for gap in (None, np.nan, pd.NA, pd.NaT, "NA")]
    assert numbers(predictor.predict([{}, *rows])) == pytest.approx([expected] * 6, abs=1e-5)


@pytest.mark.parametrize(
    "bad", [{"price": np.inf}, {"day": "2023-02-30"}, {"day": "soon"}, {"steps": [1.0, np.inf]}]
)
def test_a_row_is_refused_by_every_route(model, predictor, serve, bad):
    (row,), (name,) = respelled(table(1, 0), dict.fromkeys(AS_TEXT, str)), bad
    row |= bad
    with pytest.raises(estkit.UsageError, match=name):
        list(pipeline.predict(model, pa.Table.from_pylist([row])))
    with pytest.raises(estkit.UsageError, match=rf"rows\[0\]\['{name}'\]"):
        predictor.predict([row])
    with pytest.raises(tf.errors.InvalidArgumentError, match=name):
        serve(row)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (
            {"city": "Old {}".format, "open": lambda _: "ajar"},
            "'city', 'open' are not among those seen",
        ),
        ({"review": lambda _: "ganz andere Wörter hier"}, "'review' are not among those seen"),
        ({"price": lambda price: 1000 * price}, "'price' are far outside"),
        ({"day": lambda day: day.replace(year=1923)}, "'day' are far outside"),
        ({"steps": lambda steps: [step + 99 for step in steps]}, "'steps' are far outside"),
        ({"price": lambda _: None, "steps": lambda _: []}, "'price', 'steps' are missing"),
        ({"day": "{} 10:00+02:00".format}, "'day' are in a time zone, and are read in UTC"),
        ({}, None),
    ],
)
def test_values_unlike_the_training_rows_get_a_warning(model, caplog, change, warning):
    rows = respelled([{**row, "y": 1.0} for row in table(20, seed=1)], change)
    calls = [lambda: list(pipeline.predict(model, pd.DataFrame(rows)))]
    if len(change) > 1:
        calls.append(lambda: pipeline.evaluate(model, pd.DataFrame(rows)))
    for call in calls:
        caplog.clear()
        call()
        found = [
            r.message for r in caplog.records if (r.name, r.levelno) == ("estkit", logging.WARNING)
        ]
        assert [warning in message for message in found] == ([True] if warning else [])

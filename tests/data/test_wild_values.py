import datetime
import json

import numpy as np
import pyarrow as pa
import pytest

from estkit import data
from estkit.data import notices
from estkit.data.wild_values import warn_of_wild_values
from estkit.pipeline.encoding import EncodingFitter


def rows():
    random = np.random.default_rng(0)
    return [
        {
            "price": random.normal(50, 10),
            "gain": random.lognormal(8, 1.5) * (random.random() < 0.1),
            "day": str(datetime.date(2023, 1, 1) + datetime.timedelta(int(random.integers(365)))),
            "steps": random.normal([0, 9000], 1, (random.integers(4), 2)).tolist(),
            "y": random.normal(),
        }
        for _ in range(300)
    ]


def check(folder, rows, **choices):
    """The warnings as they would be stored, and the encoding."""
    path, options = folder / "rows.jsonl", data.ReadOptions(skip_unlabelled=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    schema = data.infer_schema(path, options, label="y", **choices)
    (batch,) = data.read_typed(path, schema, options)
    fitter = EncodingFitter(schema)
    fitter.update(batch)
    with notices.once():
        warn_of_wild_values(path, schema, options, [batch[:9], batch[9:]], batch)
        return [each for each in notices.so_far() if "skipped" not in each], fitter.finish()


def test_skewed_and_sparse_columns_get_no_warning(tmp_path):
    assert check(tmp_path, rows())[0] == []


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("price", 999999, "999999"),
        ("y", -999999, "-999999"),
        ("day", "9999-12-31", "9999-12-31"),
        ("steps", [[0, 9000], [9001, 9000]], "9001"),
    ],
)
def test_the_line_is_named_and_the_value_is_not_stored(tmp_path, caplog, name, value, shown):
    table = rows()
    table[3]["y"], table[5][name], table[18][name] = None, None, value
    (stored,), _ = check(tmp_path, table)
    place = f"rows.jsonl, line 19, column {name!r}: "
    assert f"{place}'{shown}" in caplog.text
    assert stored.startswith(f"1 value of {name!r}")
    assert stored.endswith(f"{place}…")


def test_a_step_is_named_by_its_own_line(tmp_path):
    table = [{"id": i % 30, "t": i, "x": r["price"], "y": i % 30 / 7} for i, r in enumerate(rows())]
    table[99]["x"] = 999999
    (stored,), _ = check(tmp_path, table, sequence_by="id", time_column="t")
    assert "line 100, column 'x'" in stored


def test_scales_and_bins_are_those_of_the_other_values(tmp_path):
    table = [{"price": row["price"], "steps": [row["y"]], "y": row["y"]} for row in rows()]
    others = pa.Table.from_pylist(table)
    wild = {"price": 999999, "steps": [999999], "y": 0.5}
    numbers, series = check(tmp_path, [*table, wild])[1].encoders
    assert numbers.scales == pytest.approx([np.std(others["price"])])
    assert numbers.edges[0][-1] == np.max(others["price"])
    assert series.scales == pytest.approx([np.std(others["y"])])

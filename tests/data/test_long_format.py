from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import estkit
from estkit import UsageError, data, pipeline
from estkit.data import Kind, grouping

LONG = {"label": "y", "sequence_by": "unit", "time_column": "t"}


def rows(units=12):
    return [
        {"unit": f"u{u:02}", "t": t * 5, "x": u + t / 4, "site": "ab"[u % 2], "y": "pq"[u % 3 == 0]}
        for u in range(units)
        for t in range(2 + u % 4)
    ]


@given(st.permutations(rows()), st.sampled_from([64, 1 << 20]))
def test_any_order_of_rows_gives_the_same_sequences_in_parts_of_any_size(shuffled, part_bytes):
    table = pa.Table.from_pylist(shuffled)
    with mock.patch.object(grouping, "PART_BYTES", part_bytes):
        schema = data.infer_schema(table, **LONG)
        found = pa.Table.from_batches(data.read_typed(table, schema)).to_pydict()
    kinds = {column.name: column.kind for column in schema.features}
    assert (kinds["x"], kinds["site"]) == (Kind.NUMERIC_SEQUENCE, Kind.CATEGORY)
    assert found["x"] == [[u + t / 4 for t in range(2 + u % 4)] for u in range(12)]
    assert found["site"] == list("ab" * 6)


def test_a_label_that_changes_is_tagging():
    table = pa.Table.from_pylist([row | {"y": "pq"[row["t"] > 0]} for row in rows()])
    assert data.infer_schema(table, **LONG).label.task is data.Task.TAGGING


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": 5}, "unit 'u00' has two rows with t 5"),
        ({"t": None}, "row 1 of the data has no 't'"),
        ({"unit": None}, "row 1 of the data has no 'unit'"),
    ],
)
def test_a_row_without_a_place_is_refused(change, message):
    first, *others = rows()
    with pytest.raises(UsageError, match=message):
        data.infer_schema(pa.Table.from_pylist([first | change, *others]), **LONG)


def test_a_run_predicts_once_for_each_id_as_the_export_does_for_its_lists(cli, tmp_path):
    path, model, lines = tmp_path / "long.csv", tmp_path / "model", rows(40)[::-1]
    path.write_text(
        "unit,t,x,site,y\n" + "".join(",".join(map(str, r.values())) + "\n" for r in lines)
    )
    result = cli("train", train_data=path, model_dir=model, max_steps=4, units=4, **LONG).json
    found = list(pipeline.predict(model, path))
    assert [row["unit"] for row in found] == [f"u{u:02}" for u in reversed(range(40))]
    last = {"x": [39, 39.25, 39.5, 39.75, 40], "t": [0, 5, 10, 15, 20], "site": "b"}
    (served,) = estkit.Predictor(result["export_dir"]).predict([last])
    expected = list(found[0]["probabilities"].values())
    np.testing.assert_allclose(served["probabilities"], expected, rtol=1e-5)

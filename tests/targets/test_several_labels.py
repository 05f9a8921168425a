"""A schema has any number of labels."""

import dataclasses
import json

import pyarrow as pa
import pytest

from estkit import UsageError, data, pipeline
from estkit.data import Column, Label, Schema, Task

ROWS = [
    {"x": n * 1.5, "leak": n % 5, "sold": "ny"[n % 2], "price": n / 4, "tags": ["a", "b"][: n % 3]}
    for n in range(30)
]
TABLE, LABELS = pa.Table.from_pylist(ROWS), ["sold", "price", "tags"]


def test_each_label_is_inferred_and_read_as_it_would_be_alone(tmp_path):
    schema = data.infer_schema(TABLE, label=LABELS)
    assert [label.task for label in schema.labels] == ["binary", "regression", "multilabel"]
    assert [column.name for column in schema.features] == ["leak", "x"]
    (batch,) = data.read_typed(TABLE, schema)
    assert batch.to_pylist()[5] == {"leak": 0, "x": 7.5, "sold": 1, "price": 1.25, "tags": [0, 1]}
    schema.save(tmp_path / "schema.json")
    assert Schema.load(tmp_path / "schema.json") == schema


def test_a_row_that_lacks_any_label_is_unlabelled():
    table = pa.Table.from_pylist([*ROWS, ROWS[0] | {"sold": None}, ROWS[0] | {"price": None}])
    options = data.ReadOptions(skip_unlabelled=True)
    schema = data.infer_schema(table, options, label=LABELS)
    assert schema.rows == sum(map(len, data.read_typed(table, schema, options))) == len(ROWS)


def test_in_long_format_a_label_that_changes_is_tags():
    rows = [{"id": n // 2, "t": n, "x": n / 8, "a": "pq"[n % 2], "b": n // 2 / 4} for n in range(8)]
    table = pa.Table.from_pylist(rows)
    schema = data.infer_schema(table, label=["a", "b"], sequence_by="id", time_column="t")
    (batch,) = data.read_typed(table, schema)
    assert batch.to_pylist()[1] == {"x": [0.25, 0.375], "id": 1, "a": [0, 1], "b": 0.25}


def test_one_label_may_be_given_and_replaced_as_label():
    columns, label = (Column("x", "number"),), Label("y", Task.REGRESSION)
    schema, other = Schema(1, columns, label), Label("z", Task.REGRESSION)
    assert schema == Schema(1, columns, label=label) == Schema(1, columns, labels=[label])
    assert dataclasses.replace(schema, rows=2).label == label
    assert dataclasses.replace(schema, label=other).labels == (other,)
    assert dataclasses.replace(schema, label=None).label is None


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_file_has_its_label_or_none(version, tmp_path):
    content = {"format_version": version, "rows": 1, "columns": [{"name": "x", "kind": "number"}]}
    given = {"name": "y", "task": "regression"}
    for label, expected in ((given, (Label("y", Task.REGRESSION),)), (None, ())):
        (tmp_path / "schema.json").write_text(json.dumps(content | {"label": label}))
        assert Schema.load(tmp_path / "schema.json").labels == expected


def test_a_schema_takes_only_an_ignore_that_agrees_with_it(tmp_path):
    data.infer_schema(TABLE, label="sold", ignore=["leak", "tags"]).save(tmp_path / "schema.json")
    settings = {"schema": tmp_path / "schema.json", "max_steps": 1, "progress": False}
    settings |= {"model": "trees", "refit": False}
    for ignore in (["leak", "x"], ["laek"]):
        with pytest.raises(UsageError, match=r"--ignore .* disagrees"):
            pipeline.train(TABLE, "sold", tmp_path / "model", ignore=ignore, **settings)
    assert pipeline.train(TABLE, "sold", tmp_path / "model", ignore=["Leak"], **settings).export_dir

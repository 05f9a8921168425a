"""JSON arrays, folders of Parquet, and the names and categories of frames."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import Column, Kind, Schema, Task, digest, infer_schema
from estkit.errors import UsageError
from estkit.formats import streams

TEXTS = Schema(1, (Column("t", Kind.TEXT), Column("user.age", Kind.NUMBER)))


@given(
    texts=st.lists(st.text('a ,"\n\\{}[]é', max_size=9).map("x{}x".format), min_size=1),
    indent=st.sampled_from([None, 0, 2, "\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_json_array_survives_a_round_trip(shared_files, texts, indent, encoding):
    objects = [{"t": text, "user": {"age": age}} for age, text in enumerate(texts)]
    content = json.dumps(objects, indent=indent, ensure_ascii=False).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", 64)
        rows = shared_files.read(content, TEXTS, labelled=False)
    assert rows == [{"t": text, "user.age": age} for age, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"t": "a"},\n\n {"user":\n {"age": "old"}}]', "line 3, object 2, column 'user.age'"),
        ('[{"t": "a"},\n {"t":\n b}]', r"line 3, object 2: not .*Expecting value\): 'b}]'"),
        ('[{"t": "a"}\n {"t": "b"}]', "line 2, object 2: .*expected ',' or ']'"),
        ('[{"t": "a"}, {"t": "b"}', "the text ends"),
        ('[{"t": "a"}]\n[{"t": "b"}]', "line 2.*more follows"),
        ("[ ]\n", "is empty"),
    ],
)
def test_a_mistake_in_a_json_array_is_placed(files, content, message):
    with pytest.raises(UsageError, match=message):
        files.read(content, TEXTS, labelled=False)


def test_a_json_array_may_be_longer_than_a_line_may(files, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    monkeypatch.setattr(streams.limits, "ROW_CHARACTERS", 200)
    assert files.infer(json.dumps([{"x": n / 2, "y": n % 2} for n in range(99)])).rows == 99
    with pytest.raises(UsageError, match="limit of 200 characters"):
        files.infer(json.dumps([{"x": "a" * 999}]))


SALES = {
    "city": ["a/b c", "a/b c", "z", None],
    "year": [2023, 2024, 2024, 2024],
    "x": [0.5, 1.5, 2.5, 3.5],
    "y": [0, 1, 0, 1],
}


@pytest.fixture
def folder(tmp_path):
    pyarrow.parquet.write_to_dataset(pa.table(SALES), tmp_path / "sales", ["city", "year"])
    return tmp_path / "sales"


def test_a_folder_of_parquet_has_its_partitions_as_columns(files, folder, caplog):
    (folder / "_temporary").mkdir()
    for name in ("_SUCCESS", ".part.crc", "_temporary/part.parquet", "README.md"):
        (folder / name).write_text("no data")
    for data in (folder, folder / "c*" / "*" / "*.parquet"):
        rows = sorted(files.load(data), key=lambda row: row["x"])
        assert rows == pa.table(SALES).to_pylist()
    assert caplog.messages == [f"{folder}: reading only the Parquet files, and not 'README.md'."]
    part = files.read(folder / "city=z", files.infer(folder), labelled=False)
    assert part == [{"city": "z", "x": 2.5, "year": 2024}]


def test_a_folders_digest_covers_its_partitions_but_not_its_place(folder):
    before = digest(folder)
    moved = folder.rename(folder.with_name("moved"))
    assert digest(moved) == before
    (moved / "city=z").rename(moved / "city=zz")
    assert digest(moved) != before


def test_a_folder_that_is_no_plain_data_set(files, folder):
    (folder / "_delta_log").mkdir()
    with pytest.raises(UsageError, match="Delta, whose files may hold deleted rows"):
        files.infer(folder)
    (files.directory / "texts" / "a").mkdir(parents=True)
    files.write("x,y\n", "texts/a/part.tsv")
    with pytest.raises(UsageError, match=r"no Parquet files.*texts/\*/\*\.tsv'"):
        files.infer(files.directory / "texts")


def test_a_categorical_type_is_a_category_whatever_its_values(files):
    codes, y = [10, 20, 35, 47, 20, 10], [0.5, 1, 2, 3, 4, 5]
    frame = pd.DataFrame({"store": pd.Categorical(codes), "y": y})
    frames = [
        frame,
        files.parquet(pa.Table.from_pandas(frame)),
        pa.table({"store": pa.array(codes).dictionary_encode(), "y": y}),
        pl.DataFrame({"store": pl.Series(map(str, codes), dtype=pl.Categorical), "y": y}),
    ]
    for data in frames:
        assert [row["store"] for row in files.load(data)] == list(map(str, codes))
        assert files.infer(data, label="store").label.task is Task.MULTICLASS


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ([0, 1, 2, 3], ["0", "1", "2", "3"]),
        ([("y", ""), ("a", 1), ("a", 2), ("w", "")], ["y", "a.1", "a.2", "w"]),
    ],
)
def test_columns_are_named_as_pandas_names_them(columns, names):
    frame = pd.DataFrame([[0.5, 1, 7, 1], [2.5, 3, 9, 2], [1, 2, 2, 1]], columns=pd.Index(columns))
    label, _, ignored, weight = columns
    for ignore in (ignored, [ignored]):
        schema = infer_schema(frame, label=label, ignore=ignore, weight_column=weight)
        assert [*schema.label_names, *(c.name for c in schema.features)] == names[:2]
        assert schema.weight_column == names[3]
    assert infer_schema(frame, label=(label, ignored)).label_names == names[::2]


@pytest.mark.parametrize("gap", [",", ", "])
def test_a_comma_may_follow_fasttext_labels(files, gap):
    lines = ["__label__a{}one, two", "__label__b{0}__label__a{0}three", "__label__b{}four"]
    content = "\n".join(line.format(gap) for line in lines)
    assert files.read(content, files.infer(content, label=None)) == [
        {"text": "one, two", "label": [0]},
        {"text": "three", "label": [1, 0]},
        {"text": "four", "label": [1]},
    ]
    table = "y,x\n__label__a,1\n__label__b,5\n__label__b,2\n"
    assert files.infer(table).features[0].kind is Kind.NUMBER

import datetime
import decimal
import gzip
import io
import math
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import Column, Kind, Label, Schema, Task, infer_schema, read_typed
from estkit.errors import UsageError

RECORDS = [
    {"size": 1.5, "colour": "red", "words": ["a", "b"], "frames": [[1, 2], [3, 4.5]], "y": 10},
    {"size": None, "colour": "blue", "words": ["c"], "frames": [[5, 6]], "y": 2},
    {"size": 3, "colour": None, "words": [], "frames": [[7, 8]], "y": 10},
]
ROWS = [
    {"size": 1.5, "colour": "red", "words": ["a", "b"], "frames": [1, 2, 3, 4.5], "y": 1},
    {"size": None, "colour": "blue", "words": ["c"], "frames": [5, 6], "y": 0},
    {"size": 3, "colour": None, "words": [], "frames": [7, 8], "y": 1},
]


def parquet(table):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer, row_group_size=2)
    return buffer.getvalue()


def tfrecord(files, messages):
    path = files.write(b"")
    with tf.io.TFRecordWriter(str(path)) as writer:
        for message in messages:
            writer.write(message.SerializeToString())
    return path.read_bytes()


def sequence_example(record):
    example = tf.train.SequenceExample()
    context, steps = example.context.feature, example.feature_lists.feature_list
    context["y"].int64_list.value.append(record["y"])
    if record["size"] is not None:
        context["size"].float_list.value.append(record["size"])
    context["colour"].Clear()
    if record["colour"]:
        context["colour"].bytes_list.value.append(record["colour"].encode())
    for word in record["words"]:
        steps["words"].feature.add().bytes_list.value.append(word.encode())
    for frame in record["frames"]:
        steps["frames"].feature.add().float_list.value.extend(frame)
    return example


WRITERS = {
    "json": lambda files: files.write(RECORDS).read_bytes(),
    "parquet": lambda files: parquet(pa.Table.from_pylist(RECORDS)),
    "tfrecord": lambda files: tfrecord(files, map(sequence_example, RECORDS)),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", WRITERS)
def test_typed_formats_are_recognised_by_content_and_agree(files, name, pack):
    path = files.write(pack(WRITERS[name](files)))
    schema = infer_schema(path, label="y")
    assert schema.label == Label("y", Task.BINARY, ("2", "10"), integer=True)
    assert [(c.name, c.kind, c.width) for c in schema.features] == [
        ("colour", Kind.CATEGORY, 1),
        ("frames", Kind.NUMERIC_SEQUENCE, 2),
        ("size", Kind.NUMBER, 1),
        ("words", Kind.TOKENS, 1),
    ]
    (batch,) = read_typed(path, schema)
    assert batch.to_pylist() == ROWS
    types = [pa.string(), pa.list_(pa.float64()), pa.float64(), pa.list_(pa.string()), pa.int64()]
    assert batch.schema.types == types


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(files, name):
    with pytest.raises(UsageError, match=r"damaged|line 3 is not a JSON object"):
        files.infer(WRITERS[name](files)[:-9])


def test_examples_are_read_while_a_graph_is_being_built(files):
    examples = [tf.train.Example() for _ in range(3)]
    for example, size, labels in zip(examples, [4, 9, 2], [[0, 2], [], [1]], strict=True):
        example.features.feature["size"].int64_list.value.append(size)
        example.features.feature["y"].int64_list.value.extend(labels)
    with tf.Graph().as_default() as graph:
        rows = files.load(tfrecord(files, examples))
    assert rows == [{"size": 4, "y": [0, 2]}, {"size": 9, "y": []}, {"size": 2, "y": [1]}]
    assert not graph.get_operations()


def test_parquet_types_are_reduced_to_kinds(files):
    noon = datetime.datetime(2024, 1, 31, 12, 0, 0, 999, datetime.timezone.utc)
    table = pa.table(
        {
            "coded": pa.array(["a", "b"]).dictionary_encode(),
            "day": [datetime.date(2024, 2, 29), None],
            "flag": [True, False],
            "image": [b"\xff\xd8", b"\xff\x00"],
            "money": [decimal.Decimal("1.10"), decimal.Decimal("2.25")],
            "moment": pa.array([noon, None], pa.timestamp("us", "+01:00")),
            "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
            "user": [{"age": 30}, None],
            "y": pa.array(["no", "yes"], pa.large_string()),
        }
    )
    assert files.load(parquet(table))[0] == {
        "coded": "a",
        "day": "2024-02-29T00:00:00",
        "flag": "true",
        "money": 1.1,
        "moment": "2024-01-31T13:00:00.000999+01:00",
        "pair": [1, 2],
        "user.age": 30,
        "y": 0,
    }


def test_json_may_mix_types_and_leave_keys_out(files):
    schema = Schema(1, (Column("n", Kind.NUMBER), Column("c", Kind.CATEGORY)), id_column="id")
    records = [{"n": 1, "c": 3}, {"n": "2.5", "c": True, "id": 7}, {"n": "NA", "c": "x"}, {}]
    assert files.read(records, schema, labelled=False) == [
        {"n": 1, "c": "3", "id": None},
        {"n": 2.5, "c": "true", "id": 7},
        {"n": None, "c": "x", "id": None},
        {"n": None, "c": None, "id": None},
    ]
    assert files.read([{"c": 3.0}, {"c": 0.5}], schema, labelled=False) == [
        {"n": None, "c": "3"},
        {"n": None, "c": "0.5"},
    ]
    assert files.read([{}], schema, labelled=False) == [{"n": None, "c": None}]


def test_json_strings_that_look_like_dates_keep_their_spelling(files):
    schema = Schema(1, (Column("c", Kind.CATEGORY), Column("t", Kind.TOKENS)))
    record = {"c": "2024-01-31", "t": ["2024-01-31T01:00:00Z"]}
    assert files.read([record], schema, labelled=False) == [record]


steps = st.lists(st.none() | st.floats(-100, 100, width=32), min_size=2, max_size=2)


@given(st.lists(st.lists(steps, max_size=3), min_size=1, max_size=5), st.booleans())
def test_sequences_survive_a_round_trip(shared_files, sequences, as_parquet):
    table = pa.table({"s": pa.array(sequences, pa.list_(pa.list_(pa.float64())))})
    schema = Schema(1, (Column("s", Kind.NUMERIC_SEQUENCE, 2),))
    content = parquet(table) if as_parquet else table.to_pylist()
    rows = shared_files.read(content, schema, labelled=False)
    read = [[None if math.isnan(value) else value for value in row["s"]] for row in rows]
    assert read == [[value for step in sequence for value in step] for sequence in sequences]


def test_a_glob_is_read_in_sorted_order_whatever_each_format(files, caplog):
    files.write([{"x": 3, "y": "b"}], "part-2")
    files.write("", "part-1")
    files.write("Y;X\na;1,5\n", "part-0")
    assert files.load(files.directory / "part-*") == [{"X": 1.5, "Y": 0}, {"X": 3, "Y": 1}]
    assert "part-1 is empty" in caplog.text


def test_a_name_with_brackets_is_not_a_glob(files):
    assert len(files.load(files.write("x,y\n1,a\n2,b\n", "data [1].csv"))) == 2


def test_reading_does_not_start_tensorflow(files):
    program = (
        "import sys, estkit.data\n"
        "print(estkit.data.infer_schema(sys.argv[1]).rows, 'tensorflow' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, files.write(RECORDS)])
    assert output.split() == [b"3", b"False"]

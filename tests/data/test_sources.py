"""Frames, workbooks, CoNLL and fastText, and what is particular to each."""

import csv
import datetime
import decimal
import hashlib
import io
import subprocess
import sys
import unicodedata
import uuid

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.data import Column, Kind, Label, Schema, Task, digest, infer_schema, read_values
from estkit.errors import UsageError

SCHEMA = Schema(
    1,
    (
        Column("city", Kind.CATEGORY),
        Column("day", Kind.DATE, date_order="dmy"),
        Column("price", Kind.NUMBER, decimal=","),
        Column("shop", Kind.CATEGORY),
    ),
    Label("y", Task.BINARY, ("no", "yes")),
)
ROW = st.fixed_dictionaries(
    {
        "city": st.sampled_from(["Zürich", "New York", "a;b", None]),
        "day": st.none() | st.dates(datetime.date(1950, 1, 1), datetime.date(2050, 1, 1)),
        "price": st.none() | st.integers(-(10**7), 10**7).map(lambda n: n / 1000),
        "shop": st.none() | st.integers(0, 999),
        "y": st.sampled_from(["no", "yes"]),
    }
)
RESPELLINGS = {
    "city": lambda city: unicodedata.normalize("NFD", city).replace(" ", "\xa0"),
    "day": lambda day: f"{day:%d/%m/%Y}",
    "price": lambda price: f"{price:,.3f}".translate(str.maketrans(".,", ",.")),
    "shop": lambda shop: f"{shop}.0",
    "y": str,
}


@settings(max_examples=10)
@given(st.lists(ROW, min_size=1, max_size=5))
def test_one_table_reads_alike_from_every_source(shared_files, rows):
    files, rows = shared_files, [dict(sorted(row.items())) for row in rows]
    expected = [
        {
            **row,
            "day": row["day"] and f"{row['day']}T00:00:00",
            "shop": None if row["shop"] is None else str(row["shop"]),
            "y": int(row["y"] == "yes"),
        }
        for row in rows
    ]
    respelled = [{k: None if v is None else RESPELLINGS[k](v) for k, v in r.items()} for r in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows([rows[0], *(row.values() for row in respelled)])
    sources = [text.getvalue().encode("utf-16"), respelled]
    for records in (rows, respelled):
        table = pa.Table.from_pylist(records)
        sheet = [["Sales"], [], list(rows[0]), *(list(row.values()) for row in records)]
        sources += [table, files.parquet(table), files.workbook(sales=sheet)]
        sources += [pd.DataFrame(records), pd.DataFrame(records).convert_dtypes()]
        sources += [pl.DataFrame(records)]
        for column in SCHEMA.columns:
            values = read_values(column, [row[column.name] for row in records])
            assert values.to_pylist() == [row[column.name] for row in expected]
    for source in sources:
        assert files.read(source, SCHEMA) == expected


def test_pandas_types(files):
    frame = pd.DataFrame(
        {
            0: [1.5, 2.5],
            "band": pd.cut([1, 9], [0, 5, 10]),
            "image": [object(), object()],
            "mixed": [1, "one"],
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "steps": [np.array([0.1, 2]), None],
            "user": [{"age": 30}, {}],
            "y": pd.Categorical(["b", "a"]),
        }
    )
    first = {"0": 1.5, "band": "(0, 5]", "mixed": "1", "steps": [0.1, 2]}
    first["month"] = "2024-01-01T00:00:00"
    assert files.load(frame)[0] == {**first, "user.age": 30, "y": 1}


def test_a_set_is_a_sorted_list(files):
    frame = pd.DataFrame({"x": [frozenset("qp"), {"r"}], "y": [{"b", "a"}, set()]})
    assert files.load(frame, label=None)[0]["x"] == ["p", "q"]
    assert files.infer(frame, task="multilabel").label.classes == ("a", "b")
    with pytest.raises(UsageError, match="binary data or objects"):
        files.infer(frame.assign(y=object()))


def test_polars_types(files):
    frame = pl.DataFrame(
        {
            "kind": pl.Series(["a", None], dtype=pl.Categorical),
            "pair": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
            "words": [["x"], []],
            "y": [True, False],
        }
    )
    assert files.load(frame)[0] == {"kind": "a", "pair": [1, 2], "words": ["x"], "y": 1}
    with pytest.raises(UsageError, match=r"not LazyFrame.*collect"):
        infer_schema(frame.lazy())


def test_a_mistake_in_a_frame_is_placed(files):
    frame = pd.DataFrame({"x": ["1.5"] * 20_000 + ["lots"], "y": [0, 1] * 10_000 + [0]})
    with pytest.raises(UsageError, match="the DataFrame, row 20001, column 'x': 'lots'"):
        files.infer(frame)
    with pytest.raises(UsageError, match="the DataFrame is empty"):
        files.infer(frame[:0])


def test_an_index_is_no_input_but_may_be_the_id(files, caplog):
    part = pd.DataFrame({"x": np.arange(12) / 4, "y": ["a", "b"] * 6})
    joined = pd.concat([part, part])
    for data in (joined, files.parquet(pa.Table.from_pandas(joined)), joined.to_csv()):
        assert [column.name for column in files.infer(data).features] == ["x"]
    named = joined.rename_axis("visit")
    assert [column.name for column in files.infer(named).features] == ["x"]
    assert "reset_index" in caplog.text
    assert files.read(named, infer_schema(named, label="y", id_column="visit"))[3]["visit"] == 3


def test_digests(files):
    files.write(b"ab", "part-0"), files.write(b"c", "part-1")
    assert digest(files.directory / "part-*") == hashlib.sha256(b"abc").hexdigest()
    table = pa.table({"x": [1.5, None, 3], "t": ["a", "bc", None], "s": [[1], [], [2, 3]]})
    assert digest(pa.concat_tables([table[:1], table[1:]])) == digest(table)
    changes = {"x": [1.5, 3, None], "t": ["ab", "c", None], "s": [[1, 2], [], [3]]}
    others = [pa.table({**table.to_pydict(), name: values}) for name, values in changes.items()]
    assert len(set(map(digest, [table, table.rename_columns(["z", "t", "s"]), *others]))) == 5
    assert digest(table.to_pandas()) == digest(table.to_pandas())


def test_pandas_and_polars_are_optional(files):
    program = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name in ('pandas', 'polars'): raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "import estkit.data, pyarrow\n"
        "for data in (sys.argv[1], pyarrow.table({'x': [1]})):\n"
        "    print(estkit.data.infer_schema(data).rows)"
    )
    path = files.workbook(data=[["x"], [1], [2]])
    assert subprocess.check_output([sys.executable, "-c", program, path]).split() == [b"2", b"1"]


KEYED = Schema(1, (Column("x", Kind.NUMBER),), id_column="id")
KEY = uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        (pa.array([decimal.Decimal(10**20 + 7)]), "100000000000000000007"),
        (pa.array([decimal.Decimal("1.50")]), "1.50"),
        (pa.array([2**63 + 1], pa.uint64()), 2**63 + 1),
        (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([1500], pa.timestamp("ms")), "1970-01-01 00:00:01.500"),
    ],
)
def test_ids_come_out_as_written(files, ids, written):
    path = files.parquet(pa.table({"id": ids, "x": [1]}))
    assert files.read(path, KEYED, labelled=False) == [{"x": 1, "id": written}]


def test_long_codes_labels_and_numbers_in_lists_keep_their_digits(files):
    codes = [10**18 + 1, 10**18 + 2]
    schema = Schema(1, (Column("c", Kind.CATEGORY), Column("s", Kind.NUMERIC_SEQUENCE)))
    table = pa.table({"c": list(map(decimal.Decimal, codes)), "s": [[1_700_000_000.25]] * 2})
    records = [{"c": code, "s": [1_700_000_000.25]} for code in (*codes, 0.5)]
    for data in (table, records):
        rows = files.read(data, schema, labelled=False)[:2]
        assert rows == [{"c": str(code), "s": [1_700_000_000.25]} for code in codes]
    labels = infer_schema(table.append_column("x", [[1, 5]]), label="c").label
    assert labels.classes == tuple(map(str, codes))


def test_times_beyond_nanoseconds_and_odd_zones(files):
    schema = Schema(1, (Column("t", Kind.DATE),))
    last = pa.table({"t": [datetime.datetime(9999, 12, 31)]})
    path = files.parquet(last, use_deprecated_int96_timestamps=True, store_schema=False)
    assert files.read(path, schema, labelled=False) == [{"t": "9999-12-31T00:00:00"}]
    for zone, hour in {"Z": "00", "UTC+02:00": "02", "+05:00": "05"}.items():
        table = pa.table({"t": pa.array([0], pa.timestamp("s", zone))})
        expected = f"1970-01-01T{hour}:00:00+{hour}:00"
        assert files.read(table, schema, labelled=False) == [{"t": expected}]
    with pytest.raises(UsageError, match="tz=Mars"):
        files.read(pa.table({"t": pa.array([0], pa.timestamp("s", "Mars"))}), schema, False)


def test_json_with_many_keys(files):
    with pytest.raises(UsageError, match="more than 20,000 different keys"):
        files.infer([{"y": n % 2, f"k{n}": 1} for n in range(21_000)])
    lines = [{"x": n, f"k{n % 600}": 1} for n in range(8000)]
    assert [row["x"] for row in files.read(lines, KEYED, labelled=False)] == list(range(8000))
    with pytest.raises(UsageError, match="line 8001"):
        files.read([*lines, {"x": "none at all"}], KEYED, labelled=False)


SHEET = [["x", "y"], [1.5, "a"], [2, "b"]]


def test_a_sheet_is_found_by_its_columns_its_name_or_its_number(files, caplog):
    other = [["x", "y"], [7, "a"], [9, "b"]]
    path = files.workbook(Empty=[], Notes=[["Made by Ann"]], Train=SHEET, Test=other)
    assert files.load(path) == [{"x": 1.5, "y": 0}, {"x": 2, "y": 1}]
    assert "reading 'Train'" in caplog.text
    assert files.load(path, sheet="test")[0]["x"] == files.load(path, sheet=4)[0]["x"] == 7
    with pytest.raises(UsageError, match=r"no sheet 'Trian'.*'Train'"):
        files.load(path, sheet="Trian")
    with pytest.raises(UsageError, match="is empty"):
        files.load(path, sheet="Empty")


def test_a_sheet_may_have_a_margin_or_no_header(files):
    margin = files.workbook(data=[[], [None, "Title"], *([None, *row] for row in SHEET), [None, 3]])
    with pytest.raises(UsageError, match="row 6, column 'y': the label is missing"):
        files.load(margin)
    assert len(files.load(margin, skip_unlabelled=True)) == 2
    assert len(files.load(files.workbook(data=SHEET[1:]), column_names=("x", "y"))) == 2


def test_failed_formulas_are_missing_values(files, caplog):
    book = openpyxl.load_workbook(io.BytesIO(files.workbook(data=SHEET).read_bytes()))
    for row in (["#DIV/0!", "a"], ["=A2*2", "b"]):
        book.active.append(row)
    book.save(path := files.write(b""))
    assert [row["x"] for row in files.load(path)] == [1.5, 2, None, None]
    assert "'#DIV/0!', 'a formula with no value'" in caplog.text
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(UsageError, match="reach XFD1048576"):
        files.load(path)


def test_a_row_of_failed_formulas_keeps_its_place(files, caplog):
    rows = [["x", "y"], [1, "a"], ["#DIV/0!", "#N/A"], [None, None], [4, "b"], ["#REF!", "=A2"]]
    path = files.workbook(other=[["z"], [None], [None], ["#NUM!"]], data=rows)
    schema = files.infer([{"x": 1, "y": "a"}, {"x": 2, "y": "b"}])
    assert [row["x"] for row in files.read(path, schema, labelled=False)] == [1, None, 4, None]
    assert "skipped blank rows" in caplog.text
    assert "#NUM!" not in caplog.text
    with pytest.raises(UsageError, match=r"row 3, column 'y': the label is missing"):
        files.infer(path)
    unlabelled = files.workbook(data=[row[:1] for row in rows])
    found = files.read(unlabelled, schema, labelled=False)
    assert [row["x"] for row in found] == [1, None, None, 4, None]


SENTENCES = [[("Ann", "B-per"), ('"', "O"), ("#", "O")], [("NA", "O"), ("Rome", "B-loc")]]
TAGGED = [
    {"tokens": ["Ann", '"', "#"], "tags": [1, 2, 2]},
    {"tokens": ["NA", "Rome"], "tags": [2, 0]},
]


def conll(line, gap="\n"):
    return gap.join("".join(line.format(*pair) + "\n" for pair in each) for each in SENTENCES)


@pytest.mark.parametrize(
    "content",
    [
        conll("{}\t{}"),
        conll("{} {}", gap="\t\n\n"),
        "-DOCSTART- -X- -X- O\n\n" + conll("{} NN I-NP {}"),
        "# id = 1\n" + conll("{}\t{}").replace("\n", "\r\n"),
    ],
)
def test_conll_needs_no_flags(files, content):
    schema = files.infer(content, label=None)
    assert schema.label == Label("tags", Task.TAGGING, ("B-loc", "B-per", "O"), False, "tokens")
    assert files.read(content, schema) == TAGGED
    bare = files.read(conll("{}"), schema, labelled=False)
    assert bare == [{"tokens": row["tokens"]} for row in TAGGED]


def test_conll_takes_names_and_places_mistakes(files):
    schema = files.infer(conll("{}\t{}"), label="ner", column_names=("word", "ner"))
    assert files.read(conll("{}"), schema, labelled=False)[1] == {"word": ["NA", "Rome"]}
    with pytest.raises(UsageError, match="line 7 has 1 of CoNLL's fields"):
        infer_schema(files.write(conll("{}\t{}") + "untagged\n", "a.conll"))
    with pytest.raises(UsageError, match=r"sentence from line 5.*unknown label 'B-org'"):
        files.read(conll("{}\t{}").replace("loc", "org"), schema)


def test_conllu_has_words_for_inputs_and_any_annotation_for_a_label(files):
    words = [("1-2", "don't", "_", "_"), ("1", "do", "AUX", "VB"), ("2", "n't", "PART", "RB")]
    lines = ["\t".join([n, word, word, upos, xpos, *"_____"]) for n, word, upos, xpos in words]
    content = "\n".join(["# text = don't", *lines, "2.1" + lines[1][1:], "", *lines[1:2], "", ""])
    schema = files.infer(content, label=None)
    assert files.read(content, schema) == [
        {"tokens": ["do", "n't"], "upos": [0, 1]},
        {"tokens": ["do"], "upos": [0]},
    ]
    assert files.infer(content, label="xpos").label.classes == ("RB", "VB")


def test_a_table_with_blank_lines_is_not_conll(files):
    assert files.infer("word\ty\nAnn\tA\nRome\tB\n\nOslo\tB\nTom\tA\n\n").label.task is Task.BINARY


def test_fasttext_needs_no_flags(files):
    content = "__label__1 poor, very poor\n\ngreat __label__5\n__label__3\tso so\n"
    schema = files.infer(content, label=None)
    assert schema.label == Label("label", Task.MULTICLASS, ("1", "3", "5"))
    texts = ["poor, very poor", "great", "so so"]
    assert [tuple(row.values()) for row in files.read(content, schema)] == list(
        zip(texts, [0, 2, 1], strict=True)
    )
    for new in (content, "\n".join(texts), [{"text": text} for text in texts]):
        assert [row["text"] for row in files.read(new, schema, labelled=False)] == texts
    assert files.read("id,text\n1,fine\n", schema, labelled=False) == [{"text": "fine"}]


def test_fasttext_with_several_labels(files):
    content = "__label__a __label__b-c one\n__label__b-c two\n"
    schema = files.infer(content, label=None)
    assert [row["label"] for row in files.read(content, schema)] == [[0, 1], [1]]


def test_a_table_with_fasttext_labels_is_a_table(files):
    assert files.infer("y\tx\n__label__a\t1\n__label__b\t5\n").features[0].kind is Kind.NUMBER

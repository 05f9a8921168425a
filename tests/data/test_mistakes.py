import contextlib
import gzip
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estkit.data import infer_schema, parse_label_map
from estkit.errors import UsageError
from estkit.formats import limits

SOUND = "x,y\n1.5,a\n2,b\n3,a\n"
MANY = "".join(f"{n % 7},c{n}\n" for n in range(limits.CLASSES + 1))
MISTAKES = {
    "misspelt label": ("x,yy\n1,a\n", "no column 'y'.*Did you mean 'yy'"),
    "no header": ("39,State-gov,a\n50,Private,b\n", "looks like data.*--column_names"),
    "unknown delimiter": ("x:y\n1:a\n", "--delimiter"),
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header only": ("x,y\n", "is empty"),
    "single class": ("x,y\n1,a\n2,a\n", "single class.*'a'"),
    "no features": ("x,y\n1,a\n1,b\n", "no column to learn 'y' from.*constant"),
    "long row": (SOUND + "4,b,c\n", "line 5 has 3 fields, where 2 were expected: '4,b,c'"),
    "short row": (SOUND + "4\n", "line 5 has 1 field"),
    "short first row": ("x,z,y\n4\n1,2,a\n2,3,b\n", "line 2 has 1 field"),
    "word among numbers": (SOUND + "four,b\n", "line 5, column 'x': 'four' is not a number"),
    "placeholder": (SOUND + "7,a\n" + "unknown,b\n" * 3, "line 6.*'unknown' is not a number"),
    "word among targets": ("x,y\n1,.5\n2,.7\n3,.1\n4,high\n", "line 5.*'high' is not a number"),
    "infinity": (SOUND + "inf,b\n", "line 5.*infinite"),
    "missing label": (SOUND + "4,\n", "line 5, column 'y': the label is missing"),
    "marked label": (SOUND + "4,NA\n", "line 5.*--label_map NA=NA"),
    "id as label": ("x,y\n" + MANY[: MANY.index("c99") - 2], "99 classes in 99 rows"),
    "indicators": ([{"x": 1, "y": [0, 1, 0]}, {"x": 2, "y": [1, 1, 0]}], "vector of 3 numbers"),
    "duplicate header": ("x,x,y\n1,2,a\n", "more than one column named 'x'"),
    "truncated gzip": (gzip.compress(SOUND.encode())[:-6], "damaged or unfinished gzip"),
    "workbook": (
        b"PK\x03\x04\x14\0\0\0[Content_Types].xml",
        "as a workbook.*save the sheet as CSV",
    ),
    "libsvm": ("1 1:0.5 7:2\n0 2:1e-3\n", "LIBSVM.*load_svmlight_file"),
    "arff": ("% About\n" * 900 + "@RELATION iris\n@DATA\n1,a\n", "ARFF.*loadarff"),
    "web page": ("<!DOCTYPE html><p>404", "HTML"),
    "html table": ("<table><tr><td>1".encode("utf-16"), "HTML.*save it as .xlsx or CSV"),
    "binary": (bytes(range(1, 256)), "not text"),
    "json array": ('[{"x": 1},\n 5]', r"line 2, object 2.*expected an object\): '5]'"),
    "json scalar": ('{"x": 1, "y": "a"}\n\nnull\n', "line 3 is not a JSON object"),
    "deep json": ('{"y": "a", "x": ' + "[" * 100_000 + "}", "line 1 is not a JSON object"),
    "columns": (",".join(map("c{}".format, range(limits.COLUMNS + 1))), "limit is 20,000"),
    "classes": ("x,y\n" + MANY, "more than 100,000 classes"),
    "field": (SOUND + "a" * (limits.FIELD_BYTES + 1) + ",a\n", "line 5.*4,194,304 bytes"),
    "steps": ([{"x": [0] * (limits.SEQUENCE_STEPS + 1), "y": 1}], "line 1.*100,001 steps"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_a_short_message(files, mistake):
    content, message = MISTAKES[mistake]
    with pytest.raises(UsageError) as raised:
        files.infer(content)
    text = str(raised.value).replace(str(files.directory), "")
    assert re.search(message, text, re.DOTALL), text
    assert len(text) < 450
    assert text.count("\n") < 4


def test_an_endless_row_is_refused_before_its_end(files, monkeypatch):
    monkeypatch.setattr(limits, "ROW_CHARACTERS", 1000)
    damaged_at_the_end = gzip.compress((SOUND + "a" * 5_000_000).encode(), 1)[:-6]
    with pytest.raises(UsageError, match="line 5 exceeds the limit of 1,000 characters"):
        files.infer(damaged_at_the_end)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ignore": ["xx"]}, "no column 'xx'.*Did you mean 'x'"),
        ({"ignore": ["y"]}, "is the label"),
        ({"id_column": "key"}, "no column 'key'"),
        ({"weight_column": "w"}, "line 3, column 'w': '-1' is not a weight"),
        ({"task": "binary"}, "binary label has 2 classes, and 'y' has 3"),
        ({"task": "regression"}, "line 2.*'a' is not a number"),
        ({"task": "multiclas"}, "Did you mean 'multiclass'"),
    ],
)
def test_a_flag_that_does_not_fit_the_file(files, arguments, message):
    with pytest.raises(UsageError, match=message):
        infer_schema(files.write("x,w,y\n1,1,a\n2,-1,b\n3,1,c\n"), label="y", **arguments)


def test_paths_that_are_not_files(files):
    with pytest.raises(UsageError, match="is a directory"):
        infer_schema(files.directory)
    with pytest.raises(UsageError, match="No file"):
        infer_schema(files.directory / "*.csv")


def test_names_and_columns_must_agree(files):
    with pytest.raises(UsageError, match="found 3 columns, and --column_names has 2"):
        files.infer("1,2,a\n3,4,b\n", column_names=("x", "y"))
    with pytest.raises(UsageError, match="has no column 'x'"):
        files.read("z,y\n1,a\n", files.infer(SOUND))


def test_unknown_labels_come_with_a_flag_that_mends_them(files):
    schema = files.infer("x,y\n1,<=50K\n2,>50K\n")
    test_file = files.write("x,y\n1,>50K.\n2,<=50K.\n")
    with pytest.raises(UsageError, match=r"'>50K.', '<=50K.'.\n.*'<=50K', '>50K'") as raised:
        files.read(test_file, schema)
    flag, value = shlex.split(str(raised.value).rpartition("pass ")[2])
    assert flag == "--label_map"
    rows = files.read(test_file, schema, label_map=parse_label_map(value))
    assert [row["y"] for row in rows] == [1, 0]


CELLS = ["1", "2.5", "1,5", "a", "b c", "", '"', "[1]", "[[", "1/2/2024", "é", "\0", " ", "1e999"]
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2**70, 2.5, float("nan"), *CELLS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner),
    max_leaves=4,
)
LINES = st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3).map(",".join), max_size=6)


@settings(max_examples=60)
@given(
    LINES.map(lambda lines: "\n".join(["x,y", *lines]))
    | st.lists(st.fixed_dictionaries({"x": VALUES, "y": VALUES}), max_size=4),
    st.sampled_from(["y", None]),
)
def test_a_messy_file_is_read_or_explained(shared_files, content, label):
    with contextlib.suppress(UsageError):
        schema = shared_files.infer(content, label)
        rows = shared_files.read(content, schema, labelled=label is not None)
        assert len(rows) == schema.rows or (label is None and len(rows) > schema.rows)

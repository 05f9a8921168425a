"""A doubtful guess is a warning that names the column and what settles it."""

import re

import numpy as np
import pytest

from estkit.data import Kind
from estkit.errors import UsageError

rng = np.random.default_rng(0)
ROWS = 40
NUMBERS = [f"{value:.2f}" for value in rng.uniform(0, 90, ROWS)]
DAYS = [f"2021-03-{day:02}" for day in rng.integers(1, 29, ROWS)]


def infer(files, name, values):
    other = {"z": rng.normal(size=ROWS).tolist(), "y": ["a", "b"] * (ROWS // 2)}
    return files.infer(files.columns(**{name: values}, **other)).columns[0]


@pytest.mark.parametrize(
    ("name", "values", "warning"),
    [
        ("x", ["<5", "low", "tbd", "n.d.", *NUMBERS[4:]], "looks like numbers.*'<5'.*--schema"),
        ("x", [*"abcde", *(f"{n} kg" for n in NUMBERS[5:])], "looks like numbers.*'a'.*--schema"),
        ("x", ["soon", "later", "never", *DAYS[3:]], "looks like dates.*'soon'.*--schema"),
        ("x", [f"{day} at teatime" for day in DAYS], "looks like dates.*--schema"),
        ("x", [f"{day[-2:]} März 2021" for day in DAYS], "looks like dates"),
        ("date", [day.replace("-", "") for day in DAYS], "dates such as 20240131"),
        ("x", rng.integers(10**7, 10**8, ROWS).tolist(), "look like ids.*--ignore"),
        ("account_no", rng.integers(5000, 5009, ROWS).tolist(), "look like ids.*--ignore"),
        ("x", list(range(ROWS)), "row counter.*--schema"),
        ("x", ["#REF!", "#WERT!", *NUMBERS[2:]], "missing: '#REF!', '#WERT!'"),
    ],
)
def test_a_doubtful_column(files, caplog, name, values, warning):
    infer(files, name, values)
    (message,) = caplog.messages
    assert re.search(f"Column '{name}'.*{warning}", message)


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", NUMBERS, Kind.NUMBER),
        ("year", list(range(1700, 1700 + ROWS)), Kind.NUMBER),
        ("age", list(range(ROWS)), Kind.NUMBER),
        ("price", rng.integers(10**5, 10**6, ROWS).tolist(), Kind.NUMBER),
        ("x", ["0000-00-00"] * 9 + DAYS[9:], Kind.DATE),
        ("x", ["1.2.10", "2.0.1"] * (ROWS // 2), Kind.CATEGORY),
        ("x", ["<100", "100-500", ">500", "none"] * (ROWS // 4), Kind.CATEGORY),
        ("x", ["[0.2 -1. ]", "[1.5, nan]"] * (ROWS // 2), Kind.NUMERIC_SEQUENCE),
    ],
)
def test_an_ordinary_column(files, caplog, name, values, kind):
    assert infer(files, name, values).kind is kind
    assert not caplog.messages


def test_a_long_run_of_years_is_no_row_counter(files):
    path = files.columns(t=list(range(1750, 2020)), z=rng.normal(size=270).tolist())
    assert files.infer(path, label=None).columns[0].kind is Kind.NUMBER


@pytest.mark.parametrize(
    ("content", "label", "warning"),
    [
        ("red,big,no\nred,small,no\nblue,big,yes\n", None, "looks like data.*--column_names"),
        ("2024-01-31,a\n2024-02-01,b\n", None, "looks like data.*--column_names"),
        ('x,y\n1,a\n5,"a,b"\n3,b\n', "y", "'y' is split at ','.*--task"),
        ('x,y\nok,a\n"So it,b\nis,a\n9",b\nfine,b\n', "y", "line 3.*'x' merge 3 lines.*--quoting"),
        ('x,y\nok,a\n"So it,b\nis,a\n', "y", "line 3: a quoted field is not closed.*--quoting"),
    ],
)
def test_a_doubtful_table(files, caplog, content, label, warning):
    files.infer(content, label)
    assert re.search(warning, caplog.text)


def test_a_flag_settles_the_doubt(files, caplog):
    stray = 'x,y\nok,a\n"So it,b\nis,a\n9",b\nfine,b\n'
    assert [files.infer(stray, quoting=q).rows for q in ("none", "standard")] == [5, 3]
    files.infer('x,y\n1,a\n5,"a,b"\n3,b\n', task="multilabel")
    files.infer('x,y\n"two\nlines",a\n"and, here\ntoo\nmore",b\n')
    assert not caplog.messages


def test_spreadsheet_errors_in_a_later_file_are_named(files, caplog):
    schema = files.infer("x,y\n1.5,a\n2,b\n")
    assert files.read("x\n#NUM!\n", schema, labelled=False) == [{"x": None}]
    assert "'#NUM!'" in caplog.text


def test_a_later_file_with_short_years_in_an_order_not_seen_before(files, caplog):
    files.read("x\n24-03-17\n", files.infer("x,y\n2024-01-31,a\n2024-02-01,b\n"), labelled=False)
    assert "--date_order ymd" in caplog.text


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        ("x,y\n1,a\noops,\n2,NA\n5,b\n", [0, 1]),
        ("x,y\n1,0.5\noops,-\n2,#N/A\n5,1.5\n7,2.5\n", [0.5, 1.5, 2.5]),
        (
            [{"x": 1, "y": ["a", "b"]}, {"x": "oops"}, {"x": 2, "y": None}, {"x": 5, "y": []}],
            [[0, 1], []],
        ),
    ],
)
def test_unlabelled_rows_are_skipped_on_request_and_counted(files, caplog, content, kept):
    with pytest.raises(UsageError, match="--skip_unlabelled"):
        files.load(content)
    caplog.clear()
    assert [row["y"] for row in files.load(content, skip_unlabelled=True)] == kept
    (message,) = caplog.messages
    assert "skipped 2 rows" in message


def test_skipping_keeps_lines_known_classes_and_rows_to_predict(files):
    content = "x,y\n1,\n2,NA\n3,EU\n"
    schema = files.infer(content, skip_unlabelled=True, label_map={"NA": "NA"})
    assert len(files.read(content, schema, skip_unlabelled=True)) == schema.rows == 2
    assert len(files.read(content, schema, labelled=False, skip_unlabelled=True)) == 3
    with pytest.raises(UsageError, match="line 5"):
        files.read(content + "4,US\n", schema, skip_unlabelled=True)
    with pytest.raises(UsageError, match=r"No row .* has a label"):
        files.infer("x,y\n1,\n", skip_unlabelled=True)


def test_escape_codes_stay_text(files, caplog):
    path = files.write("Title\n\x1b[2Jx,z,y\n1,2,\x1b[31ma\n5,3,b\n", "\x1b[1m.csv")
    with pytest.raises(UsageError) as raised:
        files.infer(path, label="absent")
    shown = files.infer(path).describe() + str(raised.value) + "".join(caplog.messages)
    assert "\x1b" not in shown
    assert "\\x1b[2Jx" in shown

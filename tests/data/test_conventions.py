"""A column's decimal mark, date order, century and codes are decided once, and stored."""

import datetime
import json

import pytest

from estkit.data import Column, Kind, ReadOptions, Schema, infer_schema
from estkit.errors import UsageError
from estkit.formats import streams


def column(rows, name="x"):
    return [row[name] for row in rows]


def later(files, training, content, name="x"):
    """Reads a second file by the first one's schema, after that has been saved."""
    files.infer(training).save(path := files.write(""))
    return column(files.read(content, Schema.load(path), labelled=False), name)


POINTS = "x,z,y\n1.5,0.25,a\n2.25,3,b\n"
COMMAS = "x;z;y\n1.200,5;0,25;a\n7;3;b\n"


@pytest.mark.parametrize(
    ("training", "content", "expected"),
    [
        (COMMAS, "x;z\n4.000;1\n", [4000]),
        (COMMAS, "x;z\n4,000;1\n", [4]),
        (COMMAS, "x,z\n4.000,1\n0.5,1\n", [4, 0.5]),
        (COMMAS, "x,z\n4.000,0.5\n", [4]),
        (COMMAS, "x;z;version\n4.000;1;1.5\n", [4000]),
        (POINTS, 'x,z\n"4,000",1\n', [4000]),
        (POINTS, "x;z\n4.125;0,5\n", [4125]),
        (POINTS, "x,z,host\n4.125,1,172.217.160.110\n", [4.125]),
        (POINTS, "x;z;phone;pair\n4.125;1;555.867.530;3,17\n", [4.125]),
        ("x;z;y\n1.5;0,5;a\n2;1;b\n", "x;z\n4.125;0,5\n", [4.125]),
        ("x;z;y\n15;0,5;a\n2;1;b\n", "x;z\n4.125;1\n", [4125]),
    ],
)
def test_a_later_file_is_read_the_stored_way_unless_it_shows_another(
    files, training, content, expected
):
    assert later(files, training, content) == expected


def test_the_marks_of_the_label_and_the_weight_are_stored(files):
    path = files.write("x;w;y\n1;0,5;1.000,5\n5;2;2,25\n3;1;7,5\n")
    schema = infer_schema(path, label="y", weight_column="w")
    assert files.read("x;w;y\n1;1,500;2.000\n", schema) == [{"x": 1, "w": 1.5, "y": 2000}]


@pytest.mark.parametrize(
    "other",
    ["host\n10.110.120.130", "tel\n555.867.130", "area_code\n1,5", "y\n3,17", "skipped\n0,5"],
)
def test_columns_of_other_kinds_are_no_evidence(files, other):
    name, value = other.split("\n")
    path = files.write(f"x;{name}\n2.125;{value}\n3.250;{value}1\n".replace("1301", "131"))
    label, ignore = ("y" if name == "y" else None), ["skipped"] * (name == "skipped")
    schema = infer_schema(path, label=label, ignore=ignore)
    assert column(files.read(path, schema, labelled=False)) == [2.125, 3.25]


def test_a_borrowed_decimal_comma_is_a_warning(files, caplog):
    assert column(files.load("x,z\n1.250,1.200.000\n2.500,3.400.000\n", label=None)) == [1250, 2500]
    assert column(files.load("x;z\n1.250;0,5\n2.500;1\n", label=None)) == [1250, 2500]
    assert "column 'x'" in caplog.text
    assert "--decimal" in caplog.text


@pytest.mark.parametrize(
    ("early", "last", "first"),
    [
        ("5.000", "950,5", 5000),
        ("5,000", "0.5", 5000),
        ("1/2/2024", "1/25/2024", "2024-01-02T00:00:00"),
    ],
)
def test_evidence_counts_wherever_in_the_file_it_is(files, monkeypatch, early, last, first):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**12)
    rows = files.load("x;y\n" + f"{early};a\n" * 10_000 + f"{last};b\n")
    assert set(column(rows[:-1])) == {first}


def test_a_shard_that_shows_nothing_is_read_as_the_others_are(files):
    files.write("x;y\n1,500;a\n", "part-0")
    files.write("x;y\n2,5;b\n", "part-1")
    assert column(files.load(files.directory / "part-*")) == [1.5, 2.5]


@pytest.mark.parametrize("written", ['"$12,500"', '"£12,500"', "12.500 €", '"€12,500"'])
def test_money_has_thousands_rather_than_three_decimals(files, written):
    assert column(files.load(f"x,y\n{written},a\n7,b\n")) == [12_500, 7]


def test_typed_numbers_are_not_read_by_the_mark_of_the_strings_beside_them(files):
    rows = [{"x": 2.125, "z": 1}, {"x": "3.125", "z": 1}]
    assert later(files, COMMAS, rows) == [2.125, 3125]
    sheet = files.workbook(data=[["x", "z"], [2.125, 1], ["n/a", 1]])
    assert later(files, COMMAS, sheet) == [2.125, None]


def test_a_date_column_borrows_and_stores_the_order_of_another(files):
    training = "x,z,y\n01/02/2024,01/31/2024,a\n03/04/2024,01/01/2024,b\n"
    assert later(files, training, "x,z\n05/06/2024,\n") == ["2024-05-06T00:00:00"]
    assert later(files, training, "x,z\n05/06/2024,31/01/2024\n") == ["2024-06-05T00:00:00"]


def test_years_that_come_first(files, caplog):
    training = "x,y\n23-11-30,a\n23-02-14,b\n22-07-03,a\n"
    assert later(files, training, "x\n21-12-25\n") == ["2021-12-25T00:00:00"]
    assert "--date_order dmy" in caplog.text
    assert column(files.load(training, date_order="dmy"))[0] == "2030-11-23T00:00:00"
    assert column(files.load("x,y\n98/12/31,a\n01/02/03,b\n"))[1] == "2001-02-03T00:00:00"


def test_years_that_come_last_need_no_warning(files, caplog):
    assert column(files.load("x,y\n30-11-23,a\n03-02-22,b\n"))[1] == "2022-02-03T00:00:00"
    assert not caplog.messages


def test_the_century_is_stored(files, caplog):
    training = "born,y\n7/14/49,a\n3/2/91,b\n"
    assert later(files, training, "born\n12/25/60\n", "born") == ["1960-12-25T00:00:00"]
    assert "first_year" in caplog.text
    soon = datetime.date.today().year + 1
    rows = files.load(f"due,y\n7/14/{soon % 100},a\n3/2/{soon % 100 + 20},b\n")
    assert column(rows, "due")[1] == f"{soon + 20}-03-02T00:00:00"


@pytest.mark.parametrize("codes", [("3", "8"), ("3.0", "8.0")])
def test_a_code_is_one_category_however_pandas_wrote_it(files, codes):
    training = "shop_id,y\n{0},a\n{1},b\n{0},a\n".format(*codes)
    assert column(files.load(training), "shop_id") == ["3", "8", "3"]
    written = "shop_id\n3\n8.0\n8.00\n008\n"
    assert later(files, training, written, "shop_id") == ["3", "8", "8", "008"]


def test_codes_that_differ_only_in_zeros_stay_apart(files):
    written = ["250.0", "250.00", "V45", "E11", "250.0", "V45"]
    assert column(files.load(files.columns(x=written, z=[*range(6)]), label=None)) == written


def test_a_schema_of_format_1_keeps_its_spellings_when_saved_again(files):
    columns = [{"name": "x", "kind": "category"}, {"name": "z", "kind": "number"}]
    path = files.write(json.dumps({"format_version": 1, "rows": 2, "columns": columns}))
    Schema.load(path).save(path)
    assert json.loads(path.read_text())["format_version"] == 3
    rows = files.read("x;z;unused\n1.0;1.500;0,5\n", Schema.load(path), labelled=False)
    assert rows == [{"x": "1.0", "z": 1500}]


def test_a_flag_overrides_the_schema(files):
    schema = Schema(1, (Column("x", Kind.NUMBER, decimal=","),))
    assert files.read("x\n1.500\n", schema, labelled=False, decimal=".") == [{"x": 1.5}]
    flagged = infer_schema(files.write("x\n1\n5\n"), ReadOptions(decimal=","))
    assert flagged.columns[0].decimal == ","
    with pytest.raises(UsageError, match="decimal of 'x'"):
        Column("x", Kind.NUMBER, decimal=";")

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estkit.data import Column, Kind, Label, ReadOptions, Schema, Task, parse_label_map
from estkit.errors import UsageError
from estkit.formats.options import label_map_flag

SCHEMA = Schema(
    1200,
    (
        Column("words", Kind.TOKENS, missing=3),
        Column("Frames", Kind.NUMERIC_SEQUENCE, 12),
        Column("day", Kind.DATE, date_order="dmy"),
        Column("row", Kind.IGNORED, note="id"),
    ),
    Label("tags", Task.TAGGING, ("2", "10"), True, "words"),
    column_names=("words", "Frames", "day", "row", "tags"),
)


def test_a_schema_survives_its_file(files):
    SCHEMA.save(files.directory / "schema.json")
    assert Schema.load(files.directory / "schema.json") == SCHEMA
    assert Schema.load(files.write(json.dumps(SCHEMA.to_dict()))) == SCHEMA


def test_features_are_in_order_of_name():
    assert [column.name for column in SCHEMA.features] == ["day", "Frames", "words"]


def test_the_table_of_decisions():
    assert SCHEMA.describe().splitlines() == [
        "1,200 rows",
        "column  read as           notes",
        "words   tokens            3 missing",
        "Frames  numeric_sequence  12 numbers a step",
        "day     date",
        "row     ignored           id",
        "tags    tagging label     2 classes: '2', '10'; one for each step of 'words'",
    ]
    wide = Schema(1, tuple(Column(f"p{n}", Kind.NUMBER) for n in range(784)))
    assert wide.describe().splitlines()[42:] == ["744 more  number"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"tokens"', '"token"', "'token'.*Did you mean 'tokens'"),
        ('"tagging"', '"taging"', "'taging'.*Did you mean 'tagging'"),
        ('"tokens"', '"text"', "tags follow 'words'"),
        ('"width": 12', '"widht": 12', "Unknown key 'widht' at .*columns"),
        ('"kind": "date", ', "", r"missing required field `kind`.*columns\[2\]"),
        ('"width": 12', '"width": "12"', r"Expected `int`.*columns\[1\].width"),
        ('"width": 12', '"width": 0', "has width 0"),
        ('"name": "day"', '"name": "row"', "'row'.*only once"),
        ('["2", "10"]', "[2, 10]", "Expected `str`"),
        ('["2", "10"]', '["2", "ten"]', "integer"),
        ('"tagging"', '"regression"', "regression label has 0 classes"),
        ('"id_column": null', '"id_column": "tags"', "'tags'.*only once"),
        ('"format_version": 3', '"format_version": 4', "Upgrade estkit"),
        ('"kind": "date", ', '"kind": "date", "time_zone": "Mars", ', "'Mars' is not a time zone"),
    ],
)
def test_a_bad_edit_is_explained(files, old, new, message):
    path = files.write(json.dumps(SCHEMA.to_dict()).replace(old, new))
    with pytest.raises(UsageError, match=f"{path.name}.*{message}"):
        Schema.load(path)


@pytest.mark.parametrize(
    "option",
    [
        {"column_names": ("a", "a")},
        {"delimiter": "::"},
        {"encoding": "utf-9"},
        {"encoding": "hex"},
        {"decimal": ";"},
        {"quoting": "yes"},
        {"date_order": "ydm"},
        {"skip_rows": -1},
    ],
)
def test_a_bad_option_names_its_flag(option):
    with pytest.raises(UsageError, match=f"--{next(iter(option))}"):
        ReadOptions(**option)


def test_label_maps_as_typed():
    assert parse_label_map("<=50K.=<=50K, >50K.=>50K") == {"<=50K.": "<=50K", ">50K.": ">50K"}
    assert parse_label_map("") == {}
    for text in ("a", "a=", "a=b,a=c"):
        with pytest.raises(UsageError, match="--label_map"):
            parse_label_map(text)


labels = st.text("a<>!=,\\'. ", min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.dictionaries(labels, labels, min_size=1, max_size=3))
def test_a_suggested_flag_gives_its_map(mapping):
    assert parse_label_map(shlex.split(label_map_flag(mapping))[1]) == mapping
